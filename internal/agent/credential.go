package agent

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
)

// credentialFile is the credential in use and its copy on disk. It is safe for concurrent use.
type credentialFile struct {
	path  string
	roots *x509.CertPool // nil for the system's

	mu      sync.Mutex
	current agentapi.Credential
	stored  string // the token last seen in the file

	// disk orders reloads and saves. It is apart from mu so that a slow disk delays no heartbeat.
	disk sync.Mutex
}

func openCredential(path string) (*credentialFile, error) {
	c, err := readCredential(path)
	if err != nil {
		return nil, err
	}
	f := &credentialFile{path: path, current: c, stored: c.Token}
	if c.CA != "" {
		if f.roots = x509.NewCertPool(); !f.roots.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, fmt.Errorf("%s: ca holds no PEM certificate", path)
		}
	}
	return f, nil
}

func readCredential(path string) (agentapi.Credential, error) {
	var c agentapi.Credential
	data, err := textfile.Read(path)
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, fmt.Errorf("%s: not a JSON credential: %w", path, err)
	}
	for _, field := range [][2]string{
		{"server", c.Server}, {"token", c.Token}, {"machineUID", c.MachineUID},
		{"machine.namespace", c.Machine.Namespace}, {"machine.name", c.Machine.Name},
		{"serviceAccount.namespace", c.ServiceAccount.Namespace}, {"serviceAccount.name", c.ServiceAccount.Name},
	} {
		if field[1] == "" {
			return c, fmt.Errorf("%s: %s is missing", path, field[0])
		}
		if !plaintext.VisibleASCII(field[1]) {
			return c, fmt.Errorf("%s: %s holds a space, a line break or another character that is not printable ASCII", path, field[0])
		}
	}
	server, err := url.Parse(c.Server)
	if err != nil || server.Hostname() == "" || server.Scheme != "https" && (server.Scheme != "http" || !net.ParseIP(server.Hostname()).IsLoopback()) {
		return c, fmt.Errorf("%s: server must be an https:// URL, not %q", path, c.Server)
	}
	return c, nil
}

func (f *credentialFile) token() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current.Token
}

// reload takes up a token for the same Machine that someone else has put in the file, and reports whether it did.
func (f *credentialFile) reload() bool {
	if !f.disk.TryLock() {
		return false
	}
	defer f.disk.Unlock()
	c, err := readCredential(f.path)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil || c.MachineUID != f.current.MachineUID || c.Token == f.stored {
		return false
	}
	f.current.Token, f.stored = c.Token, c.Token
	return true
}

// replace puts token to use, even if it then fails to save it.
func (f *credentialFile) replace(token string) error {
	f.disk.Lock()
	defer f.disk.Unlock()
	f.mu.Lock()
	f.current.Token = token
	c := f.current
	f.mu.Unlock()

	// An edit that waits for the next start, such as a new server or authority, is kept.
	if edited, err := readCredential(f.path); err == nil {
		if edited.MachineUID != c.MachineUID {
			return errors.New("the file now holds another Machine's credential")
		}
		c = edited
	}
	c.Token = token
	data, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	target, _ := filepath.EvalSymlinks(f.path) // It is empty if the file has been removed.
	if err := textfile.Write(cmp.Or(target, f.path), append(data, '\n'), os.Rename); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stored = token
	return nil
}

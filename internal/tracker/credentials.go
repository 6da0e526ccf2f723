package tracker

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// operatorName is the common name of the only client that a node tracker answers.
const operatorName = "holdfast-operator"

// credentials are read again for each new connection, which is rare and costs far less than its handshake.
type credentials struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	files   [][]byte
	config  *tls.Config
	failing bool
}

func loadCredentials(dir string, log *slog.Logger) (*credentials, error) {
	c := &credentials{dir: dir, log: log}
	if err := c.reload(); err != nil {
		return nil, fmt.Errorf("loading certificates from %s: %w", dir, err)
	}
	return c, nil
}

// current keeps to the last good set while the files are unreadable or half replaced.
func (c *credentials) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.reload()
	if err != nil && !c.failing {
		c.log.Error("Keeping the previous certificates", "error", err)
	}
	c.failing = err != nil
	return c.config, nil
}

func (c *credentials) reload() error {
	var files [][]byte
	for _, name := range []string{"ca.crt", "tls.crt", "tls.key"} {
		content, err := os.ReadFile(filepath.Join(c.dir, name))
		if err != nil {
			return err
		}
		files = append(files, content)
	}
	if slices.EqualFunc(files, c.files, bytes.Equal) {
		return nil
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(files[0]) {
		return errors.New("ca.crt holds no certificate")
	}
	pair, err := tls.X509KeyPair(files[1], files[2])
	if err != nil {
		return fmt.Errorf("tls.crt and tls.key: %w", err)
	}
	if c.config != nil {
		c.log.Info("Loaded new certificates")
	}
	c.files, c.config = files, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{pair},
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              authorities,
		VerifyConnection:       onlyOperator,
		SessionTicketsDisabled: true,
	}
	return nil
}

// onlyOperator runs after the chain is verified, which would also pass a certificate with no stated usage.
func onlyOperator(state tls.ConnectionState) error {
	client := state.PeerCertificates[0]
	if client.Subject.CommonName != operatorName || !slices.Contains(client.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		return fmt.Errorf("the client certificate must have the common name %s and the clientAuth usage", operatorName)
	}
	return nil
}

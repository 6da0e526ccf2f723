package assets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"strings"
	"time"
)

const (
	maxFileSize     = 512 << 20
	maxChecksumSize = 64 << 10
	downloadTimeout = 20 * time.Minute
)

// download saves url as dest and checks it against the SHA-256 published at
// checksumURL. After an error the caller must discard dest.
func download(ctx context.Context, url, checksumURL, dest string, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	name := path.Base(url)
	want, err := publishedChecksum(ctx, checksumURL, name)
	if err != nil {
		return err
	}
	resp, err := get(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()

	hash := sha256.New()
	meter := &meter{out: progress, name: name, total: resp.ContentLength}
	if err := writeExecutable(dest, io.TeeReader(resp.Body, io.MultiWriter(hash, meter))); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("checksum mismatch: %s has SHA-256 %s, but %s says %q", url, got, checksumURL, want)
	}
	_, _ = fmt.Fprintf(progress, "  %s: checksum verified\n", name)
	return nil
}

// publishedChecksum reads either a bare digest or the output of sha256sum.
func publishedChecksum(ctx context.Context, url, name string) (string, error) {
	resp, err := get(ctx, url)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxChecksumSize))
	if err != nil {
		return "", fmt.Errorf("download %s: %w", url, err)
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || len(fields[0]) != 2*sha256.Size {
			continue
		}
		if len(fields) == 1 || strings.TrimPrefix(fields[1], "*") == name {
			return fields[0], nil
		}
	}
	return "", fmt.Errorf("%s lists no SHA-256 for %s", url, name)
}

func get(ctx context.Context, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w (without a network, set KUBEBUILDER_ASSETS to a folder with %s)", err, strings.Join(programs, ", "))
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("download %s: HTTP %d", url, resp.StatusCode)
	}
	return resp, nil
}

func writeExecutable(dest string, content io.Reader) error {
	file, err := os.OpenFile(dest, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, io.LimitReader(content, maxFileSize+1))
	if size > maxFileSize {
		err = fmt.Errorf("larger than the limit of %d MiB", maxFileSize>>20)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// meter reports how much has been written to it, every two seconds.
type meter struct {
	out         io.Writer
	name        string
	done, total int64
	reported    time.Time
}

func (m *meter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	if time.Since(m.reported) >= 2*time.Second {
		m.reported = time.Now()
		if m.total > 0 {
			_, _ = fmt.Fprintf(m.out, "  %s: %d of %d MiB\n", m.name, m.done>>20, m.total>>20)
		} else {
			_, _ = fmt.Fprintf(m.out, "  %s: %d MiB\n", m.name, m.done>>20)
		}
	}
	return len(p), nil
}

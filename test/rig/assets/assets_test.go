package assets

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// releaseSite lays files out as the two real sites do. Each program's content
// is its own name.
type releaseSite struct {
	source
	requests atomic.Int32
	fault    atomic.Pointer[fault]
}

type fault struct {
	name, file, want string
	serve            func(w http.ResponseWriter, content []byte)
}

func newReleaseSite(t *testing.T) *releaseSite {
	files := map[string][]byte{}
	for _, name := range kubernetesPrograms {
		url := "/k8s/v" + KubernetesVersion + "/bin/linux/" + runtime.GOARCH + "/" + name
		files[url] = []byte(name)
		files[url+".sha256"] = fmt.Appendf(nil, "%x", sha256.Sum256([]byte(name)))
	}
	folder := "etcd-v" + officialEtcdVersion + "-linux-" + runtime.GOARCH
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	for _, name := range []string{"etcdctl", "etcd"} {
		require.NoError(t, entries.WriteHeader(&tar.Header{Name: folder + "/" + name, Size: int64(len(name))}))
		_, err := io.WriteString(entries, name)
		require.NoError(t, err)
	}
	require.NoError(t, entries.Close())
	require.NoError(t, zipped.Close())
	release := "/etcd/v" + officialEtcdVersion + "/"
	files[release+folder+".tar.gz"] = archive.Bytes()
	files[release+"SHA256SUMS"] = fmt.Appendf(nil, "%x  etcd-other.zip\n%x  %s.tar.gz\n",
		sha256.Sum256(nil), sha256.Sum256(archive.Bytes()), folder)

	site := &releaseSite{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		site.requests.Add(1)
		content, ok := files[r.URL.Path]
		switch fault := site.fault.Load(); {
		case !ok:
			http.NotFound(w, r)
		case fault != nil && strings.HasSuffix(path.Base(r.URL.Path), fault.file):
			fault.serve(w, content)
		default:
			_, _ = w.Write(content)
		}
	}))
	t.Cleanup(server.Close)
	site.source = official(server.URL+"/k8s", server.URL+"/etcd", KubernetesVersion)
	return site
}

func requireInstalled(t *testing.T, dir string) {
	t.Helper()
	require.Empty(t, missing(dir))
	for _, name := range programs {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, name, string(content))
	}
}

func TestConcurrentCallersDownloadOnce(t *testing.T) {
	site, cache := newReleaseSite(t), t.TempDir()
	var group errgroup.Group
	dirs := make([]string, 8)
	for i := range dirs {
		group.Go(func() (err error) {
			dirs[i], err = site.ensure(t.Context(), cache, io.Discard)
			return err
		})
	}
	require.NoError(t, group.Wait())
	for _, dir := range dirs {
		requireInstalled(t, dir)
	}
	assert.EqualValues(t, 2*len(programs), site.requests.Load(), "one file and one checksum for each program")
}

func TestFailedDownloadLeavesNothingAndCanBeRetried(t *testing.T) {
	corrupt := func(w http.ResponseWriter, content []byte) { _, _ = fmt.Fprintf(w, "%s!", content) }
	for _, f := range []fault{
		{"corrupt program", "kubectl", "checksum mismatch", corrupt},
		{"corrupt archive", ".tar.gz", "checksum mismatch", corrupt},
		{"interrupted", "kubectl", "unexpected EOF", func(w http.ResponseWriter, content []byte) {
			w.Header().Set("Content-Length", strconv.Itoa(len(content)))
			_, _ = w.Write(content[:len(content)/2])
		}},
		{"no checksum", "SHA256SUMS", "lists no SHA-256", func(w http.ResponseWriter, _ []byte) {
			_, _ = io.WriteString(w, "<html>Sign in</html>")
		}},
		{"server error", "kubectl", "HTTP 503", func(w http.ResponseWriter, _ []byte) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}},
	} {
		t.Run(f.name, func(t *testing.T) {
			site, cache := newReleaseSite(t), t.TempDir()
			site.fault.Store(&f)
			_, err := site.ensure(t.Context(), cache, io.Discard)
			require.ErrorContains(t, err, f.want)
			left, err := filepath.Glob(filepath.Join(cache, "*", "*"))
			require.NoError(t, err)
			assert.Empty(t, left)

			site.fault.Store(nil)
			var progress strings.Builder
			dir, err := site.ensure(t.Context(), cache, &progress)
			require.NoError(t, err)
			requireInstalled(t, dir)
			assert.Contains(t, progress.String(), "kube-apiserver: checksum verified")
		})
	}
}

func TestDamagedCacheIsRepaired(t *testing.T) {
	site, cache := newReleaseSite(t), t.TempDir()
	dir, err := site.ensure(t.Context(), cache, io.Discard)
	require.NoError(t, err)
	// What a killed fetch and a cache cleaner would leave.
	require.NoError(t, os.CopyFS(filepath.Dir(dir)+".partial", os.DirFS(filepath.Dir(dir))))
	require.NoError(t, os.Remove(filepath.Join(dir, "etcd")))

	dir, err = site.ensure(t.Context(), cache, io.Discard)
	require.NoError(t, err)
	requireInstalled(t, dir)
}

func TestKubebuilderAssetsMustBeComplete(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", dir)
	for _, name := range []string{"etcd", "kube-apiserver"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o755))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubectl"), nil, 0o644))
	_, err := Ensure(t.Context(), io.Discard)
	require.ErrorContains(t, err, "has no executable kube-controller-manager, kubectl:")

	require.NoError(t, os.Chmod(filepath.Join(dir, "kubectl"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kube-controller-manager"), nil, 0o755))
	found, err := Ensure(t.Context(), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, dir, found)
}

func TestVersionMustBeExact(t *testing.T) {
	for _, version := range []string{"", "1.30", "v1.30.3", "1.30.3/.."} {
		_, err := EnsureVersion(t.Context(), version, io.Discard)
		assert.ErrorContains(t, err, "is not a release of Kubernetes", version)
	}
}

func TestChoiceOfSource(t *testing.T) {
	withConda := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(withConda, "mamba"), nil, 0o755))
	for _, c := range []struct{ path, choice, want string }{
		{withConda, "", "conda-forge-"},
		{withConda, "official", "official-"},
		{t.TempDir(), "", "official-"},
	} {
		t.Setenv("PATH", c.path)
		t.Setenv("HOLDFAST_ASSETS_SOURCE", c.choice)
		src, err := chooseSource("1.30.3")
		require.NoError(t, err)
		assert.Contains(t, src.name, c.want+"kubernetes-1.30.3-")
	}
	t.Setenv("HOLDFAST_ASSETS_SOURCE", "apt")
	_, err := chooseSource("1.30.3")
	assert.ErrorContains(t, err, `HOLDFAST_ASSETS_SOURCE="apt"`)
}

func TestCondaIsLimitedToOneChannelAndItsResultIsChecked(t *testing.T) {
	var progress strings.Builder
	_, err := condaForge("echo", "1.30.3").ensure(t.Context(), t.TempDir(), &progress)
	assert.ErrorContains(t, err, "did not provide etcd, kube-apiserver")
	assert.Contains(t, progress.String(), "--override-channels --channel conda-forge kubernetes-server==1.30.3")

	_, err = condaForge("false", KubernetesVersion).ensure(t.Context(), t.TempDir(), io.Discard)
	assert.ErrorContains(t, err, "HOLDFAST_ASSETS_SOURCE=official")
}

package main

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-operator/holdfast/docs/example/internal/api"
	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
)

func database(name string) *api.Database {
	return &api.Database{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: api.DatabaseSpec{ID: name}}
}

func newCluster(objects ...client.Object) client.WithWatch {
	return fake.NewClientBuilder().WithScheme(api.Scheme()).WithStatusSubresource(&api.Database{}).WithObjects(objects...).Build()
}

func statusOf(t *testing.T, cluster client.Client, name string) api.DatabaseStatus {
	db := database(name)
	require.NoError(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(db), db))
	return db.Status
}

// inMemory returns a client of the service. A synctest bubble's clock stands still while a goroutine reads a real
// socket, so they talk through pipes.
func inMemory(t *testing.T, service http.Handler) *cloud.Client {
	pipes, server := make(pipeListener), &http.Server{Handler: service}
	go func() { _ = server.Serve(pipes) }()
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return &cloud.Client{URL: "http://cloud", HTTP: &http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			pipes <- theirs
			return ours, nil
		},
	}}}
}

type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

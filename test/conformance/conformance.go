// Package conformance checks a running provider against docs/reference/providers.md. It shares no code with the
// operator's client, so what it checks is the wire format.
//
// It launches five instances, in clusters that it makes up, and deletes them whatever the outcome.
package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// Target is a provider to check.
type Target struct {
	URL, Token string
	// Config is a providerConfig that it accepts, and BadConfig, if any, one that it must refuse.
	Config, BadConfig json.RawMessage
	// Client is http.DefaultClient if nil.
	Client *http.Client
	// Patience bounds each wait for an instance to change its state. The default is five minutes.
	Patience time.Duration
}

// Run is Check as a test, with a subtest for each rule.
func Run(t *testing.T, target Target) {
	Check(t.Context(), target, func(rule string, err error) {
		t.Run(rule, func(t *testing.T) {
			if err != nil {
				t.Fatal(err)
			}
		})
	})
}

// Check reports on the rules in turn. Each builds on those before it, so it stops at the first that fails.
func Check(ctx context.Context, target Target, report func(rule string, err error)) {
	target.URL = strings.TrimRight(target.URL, "/")
	target.Client = cmp.Or(target.Client, http.DefaultClient)
	target.Patience = cmp.Or(target.Patience, 5*time.Minute)
	// An agent on this host is sent to our own API server, which is never ready.
	apiServer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer apiServer.Close()
	s := &suite{
		Target: target, cluster: newUID(), uid: newUID(), asked: map[[2]string]bool{}, server: apiServer.URL,
		ca: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: apiServer.Certificate().Raw})),
	}
	for _, rule := range s.rules() {
		err := rule.check(ctx)
		report(rule.name, err)
		if err != nil {
			break
		}
	}
	report("everything can be deleted", s.cleanUp(context.WithoutCancel(ctx)))
}

type suite struct {
	Target
	server, ca string
	// cluster and uid address first, the instance that most rules are about.
	cluster, uid string
	first        instance

	mu    sync.Mutex
	asked map[[2]string]bool // every cluster and UID that was in a PUT
}

func (s *suite) cleanUp(ctx context.Context) error {
	var failures []error
	for address := range s.asked {
		r, err := s.send(ctx, http.MethodDelete, instancePath(address[0], address[1]), s.Token, nil)
		if err == nil && r.status != http.StatusNotFound {
			_, err = r.instance(address[1])
		}
		failures = append(failures, err)
	}
	for address := range s.asked {
		if errors.Join(failures...) == nil {
			failures = append(failures, s.awaitGone(ctx, address[0], address[1]))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("look for leftover instances of Machines in the namespace %q: %w", namespace, err)
	}
	return nil
}

// await polls until check has no complaint. An error ends it at once.
func (s *suite) await(ctx context.Context, check func() (complaint string, err error)) error {
	deadline := time.Now().Add(s.Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		complaint, err := check()
		if err != nil || complaint == "" {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s, %s", s.Patience, complaint)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (s *suite) awaitGone(ctx context.Context, cluster, uid string) error {
	return s.await(ctx, func() (string, error) {
		r, err := s.send(ctx, http.MethodGet, instancePath(cluster, uid), s.Token, nil)
		if err != nil || r.status == http.StatusNotFound {
			return "", err
		}
		got, err := r.instance(uid)
		if got.State != "Terminated" {
			return got.ID + " is still " + got.State, err
		}
		return "", err
	})
}

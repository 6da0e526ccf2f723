// Package agent reports a machine's health and logins to its Machine, and drains the machine when that is
// deleted. It imports nothing of Kubernetes, to stay small.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/session"
)

// ErrGone ends Run when the Machine no longer exists, or another has taken its name.
var ErrGone = errors.New("the Machine is gone")

// Agent serves one Machine.
type Agent struct {
	config      Config
	credential  *credentialFile
	api         *apiClient
	conditions  *conditionSet
	holds       *holds
	termination *termination
	log         *slog.Logger
}

// New reads the credential and checks that procDir can be listed. It does not contact the API server.
func New(credentialPath, procDir string, config Config, log *slog.Logger) (*Agent, error) {
	credential, err := openCredential(credentialPath)
	if err != nil {
		return nil, err
	}
	fs := proc.At(procDir)
	if _, err := fs.List(); err != nil {
		return nil, fmt.Errorf("cannot look for logins: %w", err)
	}
	types := []string{agentapi.ConditionHeld}
	for _, check := range config.Checks {
		types = append(types, check.Name)
	}
	conditions := newConditionSet(types, log)
	conditions.set(agentapi.ConditionAgentReady, statusTrue, reasonRunning, "")
	return &Agent{
		config: config, credential: credential, api: newAPIClient(credential), conditions: conditions, log: log,
		termination: &termination{begun: make(chan struct{})},
		holds:       &holds{scan: scanner(session.NewPod(fs), config.Work), idleTimeout: config.IdleTimeout, conditions: conditions, log: log},
	}, nil
}

// Run blocks until ctx ends, when it returns nil, or the Machine is gone, when it returns ErrGone. No
// other failure ends it. It kills the commands that it started, and may be called once.
func (a *Agent) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer a.api.http.CloseIdleConnections()
	defer workers.Wait()
	defer cancel()

	a.log.Info("Starting", "machine", a.api.Machine.Namespace+"/"+a.api.Machine.Name, "server", a.api.Server, "checks", len(a.config.Checks))
	workers.Go(func() { a.renew(ctx) })
	workers.Go(func() { a.holds.watch(ctx) })
	workers.Go(func() { a.terminate(ctx) })
	for _, check := range a.config.Checks {
		if check.Notice != "" {
			workers.Go(func() { check.watchNotice(ctx, check.probeNotice, a.conditions) })
		} else {
			workers.Go(func() { check.run(ctx, check.probe, a.conditions) })
		}
	}
	return a.report(ctx)
}

// sleep returns false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// failureLog logs a lasting failure when it starts, then once a minute, and when it ends.
type failureLog struct {
	log               *slog.Logger
	failing, restored string
	logged            time.Time
}

func (c *failureLog) record(err error) {
	switch {
	case err == nil && !c.logged.IsZero():
		c.log.Info(c.restored)
		c.logged = time.Time{}
	case err != nil && (c.logged.IsZero() || time.Since(c.logged) >= time.Minute):
		c.log.Warn(c.failing, "error", err)
		c.logged = time.Now()
	}
}

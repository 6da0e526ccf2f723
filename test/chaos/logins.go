package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/creack/pty"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A login is a shell on a terminal. It lasts for as long as its file does, whatever becomes of
// kubectl and the API server, so we know when it ends without asking either.
type login struct {
	pod, file string
	uid       types.UID
	since     time.Time
	hangUp    func()
	// budgeted is set once the pod has been seen with a budget. From then on nothing excuses an eviction.
	budgeted atomic.Bool
}

const shell = `trap '' HUP; echo logged-in; while [ -e "/logins/$0" ]; do sleep 0.5; done`

func (h *holds) logIn(ctx context.Context, name string) (_ *login, err error) {
	var before, after corev1.Pod
	if err := h.api.Get(ctx, key(name), &before); err != nil {
		return nil, err
	}
	// The budget of an earlier login may be on its way out, and must not be taken for this one's.
	if budget, err := h.hasBudget(ctx, before.UID); err != nil || budget || !running(&before) {
		return nil, errors.Join(err, errors.New("the pod is not ready for a login"))
	}
	id := rand.Text()
	l := &login{pod: name, uid: before.UID, file: h.path("logins", id)}
	if err := os.WriteFile(l.file, nil, 0o600); err != nil {
		return nil, err
	}
	cmd := exec.Command("kubectl", "exec", "-it", name, "-c", "shell", "--", "sh", "-c", shell, id)
	terminal, err := pty.Start(cmd)
	if err != nil {
		return nil, err
	}
	l.hangUp = func() {
		_ = errors.Join(os.Remove(l.file), cmd.Process.Kill(), cmd.Wait(), terminal.Close())
	}
	defer func() {
		if err != nil {
			l.hangUp()
		}
	}()
	prompt, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	defer context.AfterFunc(prompt, func() { _ = cmd.Process.Kill() })()
	if !prints(terminal, "logged-in") {
		return nil, errors.New("kubectl exec failed")
	}
	l.since = time.Now()
	if err := h.api.Get(ctx, key(name), &after); err != nil || after.UID != l.uid || !running(&after) {
		return nil, errors.Join(err, errors.New("the pod went as the login began"))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.logins[l.uid] = l
	return l, nil
}

func prints(terminal io.Reader, text string) bool {
	for lines := bufio.NewScanner(terminal); lines.Scan(); {
		if strings.TrimSpace(lines.Text()) == text {
			return true
		}
	}
	return false
}

// logOut first makes sure that the pod is still there, however long the API server takes to say.
func (h *holds) logOut(ctx context.Context, l *login) {
	err := await(ctx, "a last look at "+l.pod, func(ctx context.Context) error { return unless(h.verify(ctx, l), "it cannot be read") })
	if err != nil {
		h.abort(err)
	}
	h.mu.Lock()
	delete(h.logins, l.uid)
	h.mu.Unlock()
	l.hangUp()
}

func (h *holds) loginTo(uid types.UID) *login {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.logins[uid]
}

func (h *holds) openLogins() []*login {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.logins))
}

// verify reports whether it could read the pod. The order of its reads is what makes it sound on a slow machine.
func (h *holds) verify(ctx context.Context, l *login) bool {
	wasBudgeted := l.budgeted.Load()
	budget, budgetErr := h.hasBudget(ctx, l.uid)
	var pod corev1.Pod
	err := h.api.Get(ctx, key(l.pod), &pod)
	if client.IgnoreNotFound(err) != nil {
		return false
	}
	gone := apierrors.IsNotFound(err) || pod.UID != l.uid || pod.DeletionTimestamp != nil
	switch {
	case h.loginTo(l.uid) != l: // It has ended, perhaps before the reads.
	case gone && wasBudgeted:
		h.violate("held pod %s was evicted, %s into a login that is still open", l.pod, time.Since(l.since).Round(time.Second))
	case wasBudgeted && budgetErr == nil && !budget:
		h.count("unprotected: looks that found a held pod without its budget")
	case !gone && budget && !l.budgeted.Swap(true):
		h.count(actHeld)
	}
	return true
}

func (h *holds) hasBudget(ctx context.Context, uid types.UID) (bool, error) {
	var budgets policyv1.PodDisruptionBudgetList
	err := h.api.List(ctx, &budgets, client.InNamespace(namespace))
	return slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
		owner := metav1.GetControllerOf(&budget)
		return owner != nil && owner.UID == uid
	}), err
}

package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

const idleTimeout = 4 * time.Second

// idleness has people type in a pod that is being evicted, and then walk away without logging out.
type idleness struct{ *world }

func (i *idleness) churn(ctx, faults context.Context) error {
	r := i.random("idleness")
	for serial := 0; serial == 0 || pause(faults, around(r, i.pace(2*time.Second))) || i.counted(sawTyped) == 0; serial++ {
		name, t := fmt.Sprintf("idle-%d", serial), trackers[(serial+1)%len(trackers)]
		if err := i.typeThenIdle(ctx, faults, name, t, idleTimeout+around(r, 4*time.Second)); err != nil {
			return err
		}
	}
	return nil
}

func (i *idleness) typeThenIdle(ctx, faults context.Context, name string, t tracker, typeFor time.Duration) error {
	var keyboard *terminal
	// The timeout comes later. With no leader the terminal could be idle before it ever had a budget.
	l, err := i.heldPod(ctx, optedIn(name, nil), t, func(ctx context.Context, pod *corev1.Pod) (hangUp func(), err error) {
		if keyboard, err = openKeyboard(ctx, pod); err != nil {
			return nil, err
		}
		return keyboard.close, nil
	})
	if err != nil {
		return err
	}
	if err := i.press(ctx, l, keyboard); err != nil {
		return err
	}
	typing, stop := context.WithCancel(ctx)
	defer stop()
	err = i.together(func() error { return i.keepTyping(ctx, typing, l, keyboard) }, func() error {
		defer stop()
		return i.evictWhileTyping(ctx, faults, l, typeFor)
	})
	if err != nil {
		return err
	}
	return i.awaitEviction(ctx, l, sawIdle, func() error {
		_, err := i.evict(ctx, l.pod, l.uid)
		return err
	})
}

func (i *idleness) keepTyping(ctx, typing context.Context, l *login, keyboard *terminal) (err error) {
	for err == nil && pause(typing, 500*time.Millisecond) {
		err = i.press(ctx, l, keyboard)
	}
	if !l.withinLimit() {
		i.count("excused: keys really had stopped arriving for the idle timeout")
		return nil // So the pod may be gone, and its terminal with it.
	}
	return err
}

// evictWhileTyping returns early if the faults are over and typing has already been seen to hold a pod.
func (i *idleness) evictWhileTyping(ctx, faults context.Context, l *login, typeFor time.Duration) error {
	if err := i.awaitPatch(ctx, object("v1", "Pod", l.pod), `{"metadata": {"annotations": {%q: %q}}}`, hold.AnnotationIdleTimeout, idleTimeout); err != nil {
		return err
	}
	end := time.Now().Add(typeFor)
	for l.withinLimit() && (faults.Err() == nil || i.counted(sawTyped) == 0) && pause(ctx, 500*time.Millisecond) {
		attempt, err := i.evict(ctx, l.pod, l.uid)
		// During a fault the last known state refuses too, which shows nothing about typing.
		inUse := apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), "is held, in use")
		if inUse && attempt.from.After(end) && l.withinLimit() {
			i.count(sawTyped)
			break
		}
	}
	return nil
}

// press types a key and moves the login's limit. After a gap as long as the timeout the limit is never
// moved again, since the budget may rightly have been deleted.
func (i *idleness) press(ctx context.Context, l *login, keyboard *terminal) error {
	sent := time.Now()
	if err := keyboard.press(ctx); err != nil {
		// The pod's end is what closes a terminal, so see whether that came too soon.
		_, _ = i.logins.verify(ctx, l)
		return fmt.Errorf("type in pod %s: %w", l.pod, err)
	}
	if l.withinLimit() {
		l.limit.Store(new(sent.Add(idleTimeout)))
	}
	return nil
}

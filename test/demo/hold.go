package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	podUIDLabel   = "holdfast.dev/pod-uid"
	heldCondition = "holdfast.dev/Held"
)

const workbench = `
apiVersion: v1
kind: Pod
metadata:
  name: workbench
  labels: {holdfast.dev/protect: "true"}
spec:
  shareProcessNamespace: true
  containers:
    - {name: shell, image: "shell:1"}
    - {name: holdfast-tracker, image: "holdfast:dev", command: [/holdfast-tracker]}
`

func holdChapter(s *scene) []step {
	const pod = "workbench"
	return []step{
		s.apply("pod workbench, with the label holdfast.dev/protect and the tracker sidecar", workbench),
		s.awaitReady(pod),
		s.login(pod),
		s.awaitHeld(pod),
		s.awaitEvent(pod, "Held"),
		s.kubectl("get", "poddisruptionbudgets"),
		s.expectEvictionRefused(pod),
		s.askShell(pod, "The session is untouched"),
		s.logout(pod),
		s.awaitNoBudgets(),
		s.expectEvicted(pod),
	}
}

func (s *scene) awaitHeld(name string) step {
	return s.await(name+" to be held", func(ctx context.Context) (string, error) {
		pod, err := s.pods().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if _, held := trueCondition(pod, heldCondition); !held || pod.Labels[podUIDLabel] != string(pod.UID) {
			return "", fmt.Errorf("it lacks the condition %s or the label %s", heldCondition, podUIDLabel)
		}
		budgets, err := s.budgets(ctx, podUIDLabel+"="+string(pod.UID))
		if err != nil {
			return "", err
		}
		if len(budgets) != 1 || budgets[0].Status.CurrentHealthy != 1 {
			return "", fmt.Errorf("want one PodDisruptionBudget that covers one pod, have %v", budgets)
		}
		return fmt.Sprintf("holdfast holds %s: condition %s=True, PodDisruptionBudget %s", name, heldCondition, budgets[0].Name), nil
	})
}

func (s *scene) awaitNoBudgets() step {
	return s.await("the hold to end", func(ctx context.Context) (string, error) {
		budgets, err := s.budgets(ctx, "")
		if err == nil && len(budgets) > 0 {
			err = fmt.Errorf("PodDisruptionBudget %s is still there", budgets[0].Name)
		}
		return "The hold is over: no PodDisruptionBudget is left", err
	})
}

func (s *scene) expectEvictionRefused(name string) step {
	return func(ctx context.Context) error {
		err := s.evict(ctx, name)
		if err == nil {
			return fmt.Errorf("%s was evicted while in use", name)
		}
		if !apierrors.IsTooManyRequests(err) || !strings.Contains(err.Error(), name+" is held") {
			return fmt.Errorf("the eviction of %s failed, but not because of a hold: %w", name, err)
		}
		s.say("Evicting %s, as kubectl drain would: refused with HTTP 429", name)
		s.quote(err.Error())
		return nil
	}
}

func (s *scene) expectEvicted(name string) step {
	return func(ctx context.Context) error {
		if err := s.evict(ctx, name); err != nil {
			return fmt.Errorf("evict %s: %w", name, err)
		}
		return s.await(name+" to go", func(ctx context.Context) (string, error) {
			if _, err := s.pods().Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return "", errors.Join(errors.New("it is not gone"), err)
			}
			return fmt.Sprintf("Evicting %s again: accepted, and the pod is gone", name), nil
		})(ctx)
	}
}

func (s *scene) evict(ctx context.Context, name string) error {
	return s.pods().EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}})
}

func (s *scene) budgets(ctx context.Context, selector string) ([]policyv1.PodDisruptionBudget, error) {
	list, err := s.cluster.Clientset.PolicyV1().PodDisruptionBudgets(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-operator/holdfast/test/rig/simnode"
)

const patience = 2 * time.Minute

// scene is one chapter's namespace and sessions on the shared cluster. Its methods
// build the steps that chapters have in common.
type scene struct {
	*stage

	namespace string
	sessions  map[string]*simnode.Session // by pod name
}

func (s *scene) pods() typedcorev1.PodInterface {
	return s.cluster.Clientset.CoreV1().Pods(s.namespace)
}

// await polls until observe returns no error, then says what it returned.
func (s *scene) await(what string, observe func(context.Context) (string, error)) step {
	return func(ctx context.Context) error {
		for deadline := time.Now().Add(patience); ; {
			attempt, cancel := context.WithTimeout(ctx, patience)
			seen, err := observe(attempt)
			cancel()
			if err == nil {
				s.say("%s", seen)
				return nil
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("waited %s for %s: %w", patience, what, err)
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-s.operator.Done():
				return fmt.Errorf("the operator ended during the wait for %s", what)
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
}

func (s *scene) apply(what, manifest string) step {
	return func(ctx context.Context) error {
		cmd := s.cluster.KubectlCommand(ctx, "apply", "--namespace", s.namespace, "-f", "-")
		cmd.Stdin = strings.NewReader(manifest)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("kubectl apply: %w: %s", err, out)
		}
		s.say("Created %s", what)
		return nil
	}
}

// kubectl shows a command and its output.
func (s *scene) kubectl(args ...string) step {
	return func(ctx context.Context) error {
		s.say("$ kubectl %s", strings.Join(args, " "))
		out, err := s.cluster.Kubectl(ctx, append([]string{"--namespace", s.namespace}, args...)...)
		s.quote(out)
		return err
	}
}

func (s *scene) awaitReady(names ...string) step {
	return s.await("pods to be Ready", func(ctx context.Context) (string, error) {
		for _, name := range names {
			pod, err := s.pods().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			if !isReady(pod) {
				return "", fmt.Errorf("%s is %s and not Ready: %s", name, pod.Status.Phase, s.node.Logs())
			}
		}
		return "Ready: " + strings.Join(names, ", "), nil
	})
}

// awaitEvent waits for an Event on the object, and shows the latest such.
func (s *scene) awaitEvent(object, reason string) step {
	return s.await("a "+reason+" Event on "+object, func(ctx context.Context) (string, error) {
		events, err := s.cluster.Clientset.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{
			FieldSelector: fields.Set{"involvedObject.name": object, "reason": reason}.String(),
		})
		if err != nil {
			return "", err
		}
		if len(events.Items) == 0 {
			return "", errors.New("there is none")
		}
		// An Event's name ends in its time, so the list is in order.
		return fmt.Sprintf("Event %s on %s: %s", reason, object, events.Items[len(events.Items)-1].Message), nil
	})
}

// awaitClusterEvent looks in default, where the Events of cluster-scoped objects go.
func (s *scene) awaitClusterEvent(object, reason string) step {
	return (&scene{stage: s.stage, namespace: "default"}).awaitEvent(object, reason)
}

// awaitField waits until a JSONPath template prints want for a cluster-scoped object.
func (s *scene) awaitField(object, template, want, story string) step {
	return s.await(object+" to change", func(ctx context.Context) (string, error) {
		got, err := s.cluster.Kubectl(ctx, "get", object, "-o", "jsonpath="+template)
		if err == nil && got != want {
			err = fmt.Errorf("%s is %q, not %q", template, got, want)
		}
		return story, err
	})
}

func (s *scene) login(name string) step {
	return func(ctx context.Context) error {
		pod, err := s.pods().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if s.sessions[name], err = s.node.Login(pod); err != nil {
			return err
		}
		return s.askShell(name, "Someone logs in to "+name)(ctx)
	}
}

// askShell has the pod's shell name its terminal, which proves that it is alive.
func (s *scene) askShell(name, story string) step {
	return func(ctx context.Context) error {
		session := s.sessions[name]
		earlier := len(session.Output())
		if err := session.Type("tty\n"); err != nil {
			return fmt.Errorf("the session in %s has ended: %w", name, err)
		}
		return s.await("the shell in "+name+" to answer", func(context.Context) (string, error) {
			_, rest, _ := strings.Cut(session.Output()[earlier:], "/dev/")
			terminal, _, complete := strings.Cut(rest, "\r\n")
			if !complete {
				return "", fmt.Errorf("the terminal shows %q", session.Output())
			}
			return fmt.Sprintf("%s: shell %d answers on /dev/%s", story, session.PID(), terminal), nil
		})(ctx)
	}
}

func (s *scene) logout(name string) step {
	return func(ctx context.Context) error {
		session := s.sessions[name]
		if err := session.Type("exit\n"); err != nil {
			return fmt.Errorf("the session in %s has ended: %w", name, err)
		}
		return s.await("the shell in "+name+" to exit", func(context.Context) (string, error) {
			select {
			case <-session.Done():
				return fmt.Sprintf("They type exit in %s, and shell %d ends", name, session.PID()), nil
			default:
				return "", errors.New("it still runs")
			}
		})(ctx)
	}
}

// trueCondition returns the pod's condition of that type if it is True.
func trueCondition(pod *corev1.Pod, kind corev1.PodConditionType) (corev1.PodCondition, bool) {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
	if i < 0 {
		return corev1.PodCondition{}, false
	}
	return pod.Status.Conditions[i], true
}

func isReady(pod *corev1.Pod) bool {
	_, ready := trueCondition(pod, corev1.PodReady)
	return ready && pod.DeletionTimestamp == nil
}

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The simulated node has no node tracker, so these pods have the sidecar.
const toolbox = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolbox
  labels: {holdfast.dev/protect: "all"}
spec:
  replicas: 3
  selector:
    matchLabels: {app: toolbox}
  template:
    metadata:
      labels: {app: toolbox}
    spec:
      shareProcessNamespace: true
      containers:
        - {name: shell, image: "shell:1"}
        - {name: holdfast-tracker, image: "holdfast:dev", command: [/holdfast-tracker]}
`

func deletesChapter(s *scene) []step {
	const deployment, oldImage, newImage = "deployment/toolbox", "shell:1", "shell:2"
	return []step{
		s.apply(`Deployment toolbox: 3 replicas of `+oldImage+`, with the label holdfast.dev/protect: "all"`, toolbox),
		s.awaitImages(oldImage, oldImage, oldImage),
		s.withAPod(func(inUse string) []step {
			return []step{
				s.login(inUse),
				s.awaitHeld(inUse),
				s.kubectl("set", "image", deployment, "shell="+newImage),
				s.awaitImages(oldImage, newImage, newImage, newImage),
				s.awaitEvent(inUse, "DeleteRequested"),
				s.kubectl("get", "pods"),
				s.expectDeleteRefused(inUse),
				s.askShell(inUse, "The session is untouched"),
				s.logout(inUse),
			}
		}),
		s.awaitImages(newImage, newImage, newImage),
		s.kubectl("rollout", "status", deployment, "--timeout", patience.String()),
		s.awaitNoBudgets(),
	}
}

// withAPod plays the steps for one of the scene's pods, whose name is not known before it exists.
func (s *scene) withAPod(steps func(name string) []step) step {
	return func(ctx context.Context) error {
		pods, err := s.pods().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		return playSteps(ctx, steps(pods.Items[0].Name))
	}
}

// awaitImages waits until the scene has one Ready pod for each of the sorted images, and no other pod.
func (s *scene) awaitImages(images ...string) step {
	want := strings.Join(images, ", ")
	return s.await("Ready pods on "+want, func(ctx context.Context) (string, error) {
		pods, err := s.pods().List(ctx, metav1.ListOptions{})
		if err != nil {
			return "", err
		}
		var running []string
		for _, pod := range pods.Items {
			if !isReady(&pod) {
				return "", fmt.Errorf("%s is not Ready", pod.Name)
			}
			running = append(running, pod.Spec.Containers[0].Image)
		}
		if slices.Sort(running); !slices.Equal(running, images) {
			return "", fmt.Errorf("they run %v", running)
		}
		return fmt.Sprintf("%d pods are Ready, on %s", len(images), want), nil
	})
}

func (s *scene) expectDeleteRefused(name string) step {
	return func(ctx context.Context) error {
		err := s.pods().Delete(ctx, name, metav1.DeleteOptions{})
		if err == nil {
			return fmt.Errorf("%s was deleted while in use", name)
		}
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), name+" is held") {
			return fmt.Errorf("the delete of %s failed, but not because of a hold: %w", name, err)
		}
		s.say("Deleting %s, as kubectl delete would: refused with HTTP 403", name)
		s.quote(err.Error())
		return nil
	}
}

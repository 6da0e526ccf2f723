package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const devbox = `
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: devbox
  labels: {holdfast.dev/protect: "true"}
spec:
  replicas: 3
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app: devbox}
  template:
    metadata:
      labels: {app: devbox}
    spec:
      shareProcessNamespace: true
      containers:
        - {name: shell, image: "shell:1"}
        - {name: holdfast-tracker, image: "holdfast:dev", command: [/holdfast-tracker]}
`

func rolloutChapter(s *scene) []step {
	const set, inUse, oldImage, newImage = "devbox", "devbox-1", "shell:1", "shell:2"
	return []step{
		s.apply("StatefulSet devbox: 3 replicas of "+oldImage+", updateStrategy OnDelete", devbox),
		s.awaitReady("devbox-0", "devbox-1", "devbox-2"),
		s.login(inUse),
		s.awaitHeld(inUse),
		s.kubectl("set", "image", "statefulset/"+set, "shell="+newImage),
		s.awaitImage("devbox-2", newImage),
		s.awaitImage("devbox-0", newImage),
		s.awaitEvent(set, "RolloutWaiting"),
		s.awaitImage(inUse, oldImage),
		s.askShell(inUse, "The session is untouched"),
		s.logout(inUse),
		s.awaitImage(inUse, newImage),
		s.awaitSettled(set),
		s.awaitEvent(set, "RolloutComplete"),
		s.awaitNoBudgets(),
	}
}

func (s *scene) awaitImage(name, image string) step {
	return s.await(name+" to be Ready on "+image, func(ctx context.Context) (string, error) {
		pod, err := s.pods().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if has := pod.Spec.Containers[0].Image; has != image || !isReady(pod) {
			return "", fmt.Errorf("it has %s, and Ready is %t", has, isReady(pod))
		}
		return fmt.Sprintf("%s is Ready on %s", name, image), nil
	})
}

func (s *scene) awaitSettled(name string) step {
	return s.await(name+" to settle", func(ctx context.Context) (string, error) {
		set, err := s.cluster.Clientset.AppsV1().StatefulSets(s.namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		status, want := set.Status, *set.Spec.Replicas
		if status.CurrentRevision != status.UpdateRevision || status.UpdatedReplicas != want || status.ReadyReplicas != want {
			return "", fmt.Errorf("its status is %+v", status)
		}
		return fmt.Sprintf("%s has %d of %d replicas Ready at currentRevision %s", name, status.ReadyReplicas, want, status.CurrentRevision), nil
	})
}

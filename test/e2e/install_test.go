//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	operatorNamespace = "holdfast-system"
	operatorName      = "holdfast"
	trackerName       = "holdfast-tracker"
	operatorWorkload  = "deployment/" + operatorName
	trackerWorkload   = "daemonset/" + trackerName
	nameLabel         = "app.kubernetes.io/name"
)

var operatorKey = client.ObjectKey{Namespace: operatorNamespace, Name: operatorName}

// install applies config/node-tracker and returns once only fresh pods are left. A first install
// goes by way of config/default, which shows that it works alone and under restricted pod security.
func (c *cluster) install(ctx context.Context) error {
	err := c.Get(ctx, operatorKey, &appsv1.Deployment{})
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	reinstall := err == nil
	if !reinstall {
		if err := c.applyKustomization(ctx, filepath.Join(repoRoot, "config", "default"), c.image); err != nil {
			return err
		}
		if err := c.waitRolledOut(ctx, operatorWorkload); err != nil {
			return err
		}
	}
	if err := c.apply(ctx); err != nil {
		return err
	}
	if reinstall { // the tag may name a rebuilt image by now
		if _, err := c.kubectl(ctx, "-n", operatorNamespace, "rollout", "restart", operatorWorkload, trackerWorkload); err != nil {
			return err
		}
	}
	return c.waitSettled(ctx)
}

func (c *cluster) apply(ctx context.Context) error {
	return c.applyKustomization(ctx, filepath.Join(repoRoot, "config", "node-tracker"), c.image)
}

func (c *cluster) waitRolledOut(ctx context.Context, workload string) error {
	_, err := c.kubectl(ctx, "-n", operatorNamespace, "rollout", "status", workload, "--timeout", patience.String())
	return err
}

// waitSettled waits until no pod of the install is starting or stopping.
func (c *cluster) waitSettled(ctx context.Context) error {
	if err := errors.Join(c.waitRolledOut(ctx, operatorWorkload), c.waitRolledOut(ctx, trackerWorkload)); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		pods, err := c.podsNamed(ctx, operatorName, trackerName)
		return err == nil && len(pods) == countReady(pods), err
	})
}

func (c *cluster) applyKustomization(ctx context.Context, dir, image string) error {
	if image == defaultImage {
		_, err := c.kubectl(ctx, "apply", "--warnings-as-errors", "-k", dir)
		return err
	}
	manifests, err := c.kubectl(ctx, "kustomize", dir)
	if err != nil {
		return err
	}
	return c.applyText(ctx, strings.ReplaceAll(manifests, "image: "+defaultImage, "image: "+image))
}

// podsNamed returns the install's pods that have any of these application names.
func (c *cluster) podsNamed(ctx context.Context, names ...string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := c.List(ctx, &pods, client.InNamespace(operatorNamespace))
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !slices.Contains(names, pod.Labels[nameLabel]) }), err
}

// checkOperator finds what a passing test can hide, since restarts and retries cover for it:
// a crash, a recovered panic or a missing permission.
func (c *cluster) checkOperator() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	pods, err := c.podsNamed(ctx, operatorName, trackerName)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			if status.RestartCount > 0 {
				return fmt.Errorf("pod %s restarted %d times", pod.Name, status.RestartCount)
			}
		}
		logs, err := c.kubectl(ctx, "-n", operatorNamespace, "logs", pod.Name)
		if err != nil {
			return err
		}
		for line := range strings.Lines(logs) {
			if strings.Contains(line, "is forbidden: User") || strings.Contains(line, "Observed a panic") {
				return fmt.Errorf("pod %s logged: %s", pod.Name, line)
			}
		}
	}
	return nil
}

func (c *cluster) describeOperator() string {
	logs := []string{"-n", operatorNamespace, "logs", "--selector", nameLabel, "--prefix", "--tail=500", "--ignore-errors"}
	return c.report("-n", operatorNamespace, "get", "pods,leases,events", "-o", "wide") +
		c.report(append(logs, "--previous")...) +
		c.report(logs...)
}

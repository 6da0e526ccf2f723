package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

var releaseKeys = []string{hold.AnnotationRelease, hold.LegacyPrefix + "no-pdb"}

func newRelease() *cobra.Command {
	pods := kindSet{podKind}
	var undo bool
	var dry dryRun
	cmd := &cobra.Command{
		Use:   "release POD...",
		Short: "Let pods be evicted even while they are in use",
		Long:  "Let pods be evicted even while they are in use. A release lasts until it is undone or the pod is replaced.",
		Example: `  holdfast release dev-0 dev-1
  holdfast release pod/dev-0 --undo`,
	}
	flags := apiclient.Bind(cmd)
	dry.bind(cmd)
	cmd.Flags().BoolVar(&undo, "undo", false, "let the pods be held again")
	cmd.ValidArgsFunction = flags.Completion(pods.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := pods.parseNamed(args)
		if err != nil {
			return err
		}
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		viewer, err := newViewer(cmd.Context(), c, c.Namespace)
		if err != nil {
			return err
		}
		var failures []error
		for _, r := range refs {
			failures = append(failures, editPod(cmd, c, r.name, dry, func(_ context.Context, pod *corev1.Pod) (string, error) {
				if undo {
					return unrelease(pod, viewer), nil
				}
				return release(pod, viewer.View(pod))
			}))
		}
		return errors.Join(failures...)
	}
	return cmd
}

func release(pod *corev1.Pod, p podview.Pod) (string, error) {
	if p.State == podview.NotOptedIn {
		return "", fmt.Errorf("pod/%s is not opted in, so it has no hold to release", pod.Name)
	}
	if annotatedReleased(pod) {
		return "already released", nil
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, hold.AnnotationRelease, "true")
	return "released", nil
}

func unrelease(pod *corev1.Pod, viewer podview.Viewer) string {
	outcome := "was not released"
	if annotatedReleased(pod) {
		outcome = "release undone"
	}
	for _, key := range releaseKeys {
		delete(pod.Annotations, key)
	}
	if still := viewer.Options(pod).Released; still != "" {
		outcome += ", but will not be held: " + still
	}
	return outcome
}

// annotatedReleased reports whether one of pod's own annotations releases it.
func annotatedReleased(pod *corev1.Pod) bool {
	return slices.ContainsFunc(releaseKeys, func(key string) bool {
		on, _ := strconv.ParseBool(pod.Annotations[key])
		return on
	})
}

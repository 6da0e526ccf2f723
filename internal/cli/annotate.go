package cli

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
)

// dryRun is kubectl's --dry-run flag.
type dryRun string

const (
	dryRunNone   dryRun = "none"
	dryRunClient dryRun = "client"
	dryRunServer dryRun = "server"
)

func (d *dryRun) bind(cmd *cobra.Command) {
	*d = dryRunNone
	cmd.Flags().VarPF(d, "dry-run", "", "change nothing: client sends no write, server has it checked").NoOptDefVal = string(dryRunClient)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("dry-run", cobra.FixedCompletions([]string{"none", "client", "server"}, cobra.ShellCompDirectiveNoFileComp)))
}

func (d *dryRun) Set(value string) error {
	if *d = dryRun(value); *d != dryRunNone && *d != dryRunClient && *d != dryRunServer {
		return errors.New("use none, client or server")
	}
	return nil
}

func (d *dryRun) String() string { return string(*d) }
func (*dryRun) Type() string     { return "string" }

// suffix ends a line that says what was done.
func (d *dryRun) suffix() string {
	return map[dryRun]string{dryRunClient: " (dry run)", dryRunServer: " (server dry run)"}[*d]
}

// patch writes the difference between two versions of an object, if it has not changed since before was read.
func (d *dryRun) patch(ctx context.Context, c *apiclient.Client, before, after client.Object) error {
	options := []client.PatchOption{client.FieldOwner("holdfast-cli")}
	switch *d {
	case dryRunClient:
		return nil
	case dryRunServer:
		options = append(options, client.DryRunAll)
	}
	return c.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), options...)
}

var conflictBackoff = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 1}

// annotate lets edit change an object's annotations, and writes them back. If someone else wrote in between,
// it starts again from their result. It returns the object as edited.
func annotate[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c *apiclient.Client, key client.ObjectKey, dry dryRun, edit func(P) error) (edited P, err error) {
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		before := P(new(T))
		if err := c.Get(ctx, key, before); err != nil {
			return err
		}
		edited = before.DeepCopyObject().(P)
		if err := edit(edited); err != nil || maps.Equal(before.GetAnnotations(), edited.GetAnnotations()) {
			return err
		}
		return dry.patch(ctx, c, before, edited)
	})
	return edited, err
}

// podEdit changes a pod's annotations, and says what that does.
type podEdit func(*corev1.Pod, podview.Viewer) (outcome string, err error)

// editedPod is a pod after a podEdit.
type editedPod struct {
	*corev1.Pod
	viewer  podview.Viewer
	outcome string
}

// editPod is annotate for a pod, whose parents it reads too.
func editPod(ctx context.Context, c *apiclient.Client, name string, dry dryRun, edit podEdit) (e editedPod, err error) {
	e.Pod, err = annotate(ctx, c, client.ObjectKey{Namespace: c.Namespace, Name: name}, dry, func(pod *corev1.Pod) (err error) {
		if e.viewer, err = newViewer(ctx, c, pod.Namespace, pod); err == nil {
			e.outcome, err = edit(pod, e.viewer)
		}
		return err
	})
	return e, err
}

// report prints what was done to an object.
func (d *dryRun) report(cmd *cobra.Command, r ref, outcome string) {
	output.Linef(cmd.OutOrStdout(), "%s/%s %s%s", r.kind, r.name, outcome, d.suffix())
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

func newRelease() *cobra.Command {
	var once, undo bool
	var dry dryRun
	cmd := &cobra.Command{
		Use:   "release (POD | node/NAME)...",
		Short: "End a hold by hand, or let pods be evicted even while they are in use",
		Long: "End a hold by hand on a pod or a Node. For any other pod, let it be evicted or deleted even while it is in use. " +
			"With --once only the present hold ends. " +
			"Without it, a release lasts until it is undone or the pod is replaced, and no later session is protected.",
		Example: `  holdfast release dev-0 dev-1 --once
  holdfast release pod/dev-0 --undo
  holdfast release node/worker-3`,
	}
	flags := apiclient.Bind(cmd)
	dry.bind(cmd)
	cmd.Flags().BoolVar(&once, "once", false, "end only the present hold, so that later work is held again")
	cmd.Flags().BoolVar(&undo, "undo", false, "let the pods be held again")
	cmd.ValidArgsFunction = flags.Completion(holdKinds.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		refs, err := holdKinds.parseNamed(args)
		switch {
		case err != nil:
			return err
		case once && undo:
			return errors.New("give --once or --undo, not both: --undo ends either kind of release")
		case (once || undo) && slices.ContainsFunc(refs, func(r ref) bool { return r.kind == nodeKind }):
			return errors.New("--once and --undo are for pods: a plain release ends a Node's hold by hand, and hold starts another")
		}
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		rel := releaser{cmd: cmd, client: c, dry: dry, once: once, undo: undo}
		var failures []error
		for _, r := range refs {
			if r.kind == nodeKind {
				failures = append(failures, rel.node(cmd.Context(), r))
			} else {
				failures = append(failures, rel.pod(cmd.Context(), r))
			}
		}
		return errors.Join(append(failures, rel.confirm(cmd.Context()))...)
	}
	return cmd
}

// releaser is one run of the release command.
type releaser struct {
	cmd        *cobra.Command
	client     *apiclient.Client
	dry        dryRun
	once, undo bool
	// edited has the pods whose release annotation was set or removed.
	edited []*corev1.Pod
}

func (rel *releaser) pod(ctx context.Context, r ref) error {
	c := rel.client
	var ended time.Time
	e, err := editPod(ctx, c, r.name, rel.dry, func(pod *corev1.Pod, viewer podview.Viewer) (string, error) {
		switch {
		case rel.once:
			clearHold(&pod.ObjectMeta) // It would come back with the next session.
			return releaseOnce(pod, viewer)
		case rel.undo:
			return unrelease(pod, viewer)
		}
		if ended = ownHold(pod, c.Now()); !ended.IsZero() {
			clearHold(&pod.ObjectMeta)
			return "released from its hold by hand", nil
		}
		return release(pod, viewer)
	})
	if err != nil {
		return err
	}
	rel.dry.report(rel.cmd, r, e.outcome)
	if !ended.IsZero() {
		return rel.confirmEnded(ctx, []*corev1.Pod{e.Pod}, ended)
	}
	rel.edited = append(rel.edited, e.Pod)
	if !rel.once && !rel.undo {
		c.Notef("a release lasts until --undo, and leaves later sessions unprotected too; --once ends only the present hold")
	}
	if !rel.undo {
		noteParentHold(c, e.viewer.View(e.Pod))
	}
	return nil
}

func release(pod *corev1.Pod, viewer podview.Viewer) (string, error) {
	if err := releasable(viewer.View(pod)); err != nil {
		return "", err
	}
	if releasedForGood(pod) {
		return "already released", nil
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, hold.AnnotationRelease, "true")
	return "released", nil
}

func releaseOnce(pod *corev1.Pod, viewer podview.Viewer) (string, error) {
	if err := releasable(viewer.View(pod)); err != nil {
		return "", err
	}
	outcome := "released once"
	if releasedOnce(pod) && !releasedForGood(pod) {
		outcome = "already released once"
	}
	clearRelease(pod)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, hold.AnnotationRelease, hold.ReleaseOnce)
	return outcome + stillReleased(pod, viewer), nil
}

func unrelease(pod *corev1.Pod, viewer podview.Viewer) (string, error) {
	outcome := "was not released"
	if releasedForGood(pod) || releasedOnce(pod) {
		outcome = "release undone"
	}
	clearRelease(pod)
	return outcome + stillReleased(pod, viewer), nil
}

func releasable(p podview.Pod) error {
	if p.State == podview.NotOptedIn {
		return fmt.Errorf("pod/%s is not opted in, so it has no hold to release: %s", p.Name, p.Message)
	}
	return nil
}

func clearRelease(pod *corev1.Pod) {
	for _, key := range hold.ReleaseKeys {
		delete(pod.Annotations, key)
	}
}

func stillReleased(pod *corev1.Pod, viewer podview.Viewer) string {
	if still := viewer.Options(pod).Released; still != "" {
		return ", but will not be held: " + still
	}
	return ""
}

// confirm tells the user if no operator is there to act on the edited pods.
func (rel *releaser) confirm(ctx context.Context) error {
	if len(rel.edited) == 0 {
		return nil
	}
	e, err := awaitEffect(ctx, rel.client, rel.edited, rel.dry, "ended the hold", func(pod *corev1.Pod) bool {
		// The operator removes a release once it is spent, and the pod may then be held for new work.
		return !podview.New(podview.UnknownSettings()).View(pod).Held || (!releasedForGood(pod) && !releasedOnce(pod))
	})
	if err != nil || !e.operator.Suspect() {
		return err
	}
	if e.waited && rel.once && e.operator.Webhook != liveness.Answered {
		e.operator.Cause += "; one that is older than --once would not either"
	}
	return noteFreeing(ctx, rel.client, e)
}

// noteFreeing says how to free the pods that a suspect operator has left held.
func noteFreeing(ctx context.Context, c *apiclient.Client, e effect) error {
	if !e.operator.Suspect() {
		return nil
	}
	e.noteOutage(c)
	for _, pod := range e.pending {
		note, err := freeingNote(ctx, c, pod, e.operator)
		if err != nil {
			return err
		}
		c.Notef("%s", note)
	}
	return nil
}

func releasedForGood(pod *corev1.Pod) bool { return hold.LastingRelease(pod) != "" }

func releasedOnce(pod *corev1.Pod) bool {
	return strings.EqualFold(pod.Annotations[hold.AnnotationRelease], hold.ReleaseOnce)
}

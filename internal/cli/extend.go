package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

func newExtend() *cobra.Command {
	pods := kindSet{podKind}
	var byText string
	var dry dryRun
	cmd := &cobra.Command{
		Use:   "extend POD --by DURATION",
		Short: "Give a pod more time before a drain, a rollout or a delete may remove it",
		Long: "Give a pod more time before a drain, a rollout or a delete may remove it, within the admin's maximum. " +
			"The longer deadline also applies to later attempts to remove the same pod.",
		Example: "  holdfast extend dev-0 --by 30m",
	}
	flags := apiclient.Bind(cmd)
	dry.bind(cmd)
	cmd.Flags().StringVar(&byText, "by", "", "time to add, such as 30m or 1d")
	cobra.CheckErr(cmd.MarkFlagRequired("by"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions([]string{"15m", "30m", "1h"}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.ValidArgsFunction = flags.Completion(pods.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := pods.parseOne(args)
		if err != nil {
			return err
		}
		by, err := duration.Parse(byText)
		if err != nil {
			return fmt.Errorf("--by: %w", err)
		}
		if by < time.Second {
			return fmt.Errorf("--by is %s: give at least 1s, or use release --once to end a hold sooner", duration.Format(by))
		}
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		e, err := editPod(cmd.Context(), c, r.name, dry, func(pod *corev1.Pod, viewer podview.Viewer) (string, error) {
			if limitsOf(pod) == nil && viewer.View(pod).State != podview.NotOptedIn {
				if viewer.Settings, err = c.Settings(cmd.Context()); err != nil {
					c.Notef("assuming the default deadline and maximum, since the operator's settings cannot be read: %v", err)
				}
				if viewer.Unread(hold.KindNamespace) {
					c.Notef("assuming that the Namespace sets no deadline, since you may not read it")
				}
			}
			return extend(pod, viewer, by, c.Now())
		})
		if err != nil {
			return err
		}
		dry.report(cmd, r, e.outcome)
		if operator := liveness.Check(cmd.Context(), c, e.Pod); operator.Suspect() {
			c.Notef("%s, and a deadline starts, moves or ends a hold only while it runs", operator)
		}
		return nil
	}
	return cmd
}

// extend adds by to pod's deadline, whatever started it.
func extend(pod *corev1.Pod, viewer podview.Viewer, by time.Duration, now time.Time) (string, error) {
	p := viewer.View(pod)
	switch {
	case p.State == podview.NotOptedIn:
		return "", fmt.Errorf("pod/%s is not opted in, so it has no deadline to extend: %s", pod.Name, p.Message)
	case p.State == podview.Ending:
		return "", fmt.Errorf("pod/%s has finished or is being deleted, so it is too late to extend", pod.Name)
	case releasedForGood(pod) || releasedOnce(pod):
		return "", fmt.Errorf("pod/%s is released, so no deadline protects it: run release --undo first", pod.Name)
	case p.State == podview.Released:
		return "", fmt.Errorf("pod/%s will not be held, so no deadline protects it: %s", pod.Name, p.Message)
	}
	var options hold.Options
	options.DrainDeadline, options.MaxDrainDeadline = drainDeadline(pod, viewer)
	limit, drain := options.MaxDrainDeadline, hold.DrainOf(pod, options)
	// The annotation is only a part of what the pod has: time may have been added from inside, or by a hold by hand.
	granted, inside := options.DrainDeadline, time.Duration(0)
	if drain != nil {
		inside = min(hold.ExtendedBy(pod), limit-granted)
		granted = max(granted+inside, drain.Deadline.Sub(drain.Since))
	}
	switch room := limit - granted; {
	case room <= 0:
		return "", fmt.Errorf("pod/%s already has the maximum of %s: only an admin can raise holds.maxDrainDeadline", pod.Name, duration.Format(limit))
	case by > room:
		return "", fmt.Errorf("pod/%s has %s and the maximum is %s (holds.maxDrainDeadline): the most you can add is --by %s",
			pod.Name, duration.Format(granted), duration.Format(limit), duration.Format(room))
	}
	options.DrainDeadline = granted + by - inside
	outcome := "extended: no drain is waiting, and the next one will wait up to " + duration.Format(options.DrainDeadline)
	if p.Protect == hold.ProtectAll {
		outcome = "extended: no deadline is running, and the next drain, rollout or delete will wait up to " + duration.Format(options.DrainDeadline)
	}
	if drain != nil {
		moved := hold.DrainOf(pod, options)
		switch end := moved.Deadline; {
		case !end.After(drain.Deadline) && podstatus.Condition(pod, hold.ConditionRemoval) != nil:
			return "", fmt.Errorf("the Machine of pod/%s is terminating and removes it at %s, which no deadline can outlast", pod.Name, hold.Timestamp(end))
		case !end.After(now):
			return "", fmt.Errorf("the deadline of pod/%s passed %s, so %s more is not enough", pod.Name, output.Relative(drain.Deadline, now), duration.Format(by))
		}
		outcome = fmt.Sprintf("extended: %s until %s (%s)", describeWait(moved), hold.Timestamp(moved.Deadline), output.Relative(moved.Deadline, now))
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, hold.AnnotationDrainDeadline, duration.Format(options.DrainDeadline))
	return outcome, nil
}

// describeWait says what goes on until drain's deadline.
func describeWait(drain *hold.Drain) string {
	switch {
	case drain.Cause == hold.CauseMaxHold:
		return "the hold may last"
	case drain.Cause == hold.CauseDelete:
		return drain.Deletion().String() + " is refused"
	case drain.Cause.Deletes():
		return drain.Deletion().String() + " waits"
	}
	return "the drain waits"
}

// limitsOf returns pod's report if it gives the deadline and its maximum, or nil.
func limitsOf(pod *corev1.Pod) *hold.Report {
	if report := hold.ReadReport(pod); report != nil && report.DrainDeadline.Duration > 0 && report.MaxDrainDeadline.Duration > 0 {
		return report
	}
	return nil
}

// drainDeadline returns the time that pod gets from the first refused eviction, and its maximum.
func drainDeadline(pod *corev1.Pod, viewer podview.Viewer) (current, limit time.Duration) {
	current, limit = viewer.Options(pod).DrainDeadline, viewer.Settings.Holds.MaxDrainDeadline
	if report := limitsOf(pod); report != nil {
		current, limit = report.DrainDeadline.Duration, report.MaxDrainDeadline.Duration
	}
	// The report lags behind an extension that someone else has just made.
	if d, err := duration.Parse(pod.Annotations[hold.AnnotationDrainDeadline]); err == nil && d >= time.Second {
		current = d
	}
	return min(current, limit), limit
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// holdKinds are what hold and release take.
var holdKinds = kindSet{podKind, nodeKind}

func newHold() *cobra.Command {
	var h holder
	var forText, untilText string
	cmd := &cobra.Command{
		Use:   "hold (POD | node/NAME) (--for DURATION | --until TIME)",
		Short: "Hold a pod, or a Node's opted-in pods, whether or not anyone works in them",
		Long: "Hold a pod, or a Node's opted-in pods, whether or not anyone works in them, within the admin's maximum. " +
			"Running it again moves the end, and release ends the hold sooner.",
		Example: `  holdfast hold dev-0 --for 3h --reason "overnight training run"
  holdfast hold node/worker-3 --until "tomorrow 9:00"`,
	}
	flags := apiclient.Bind(cmd)
	h.dry.bind(cmd)
	cmd.Flags().StringVar(&forText, "for", "", "how long to hold, such as 3h or 1d")
	cmd.Flags().StringVar(&untilText, "until", "", "when the hold ends, such as 2030-01-31T18:00:00Z, or 18:00 in your own zone")
	cmd.Flags().StringVar(&h.reason, "reason", "", "why, for whoever has to wait")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("for", cobra.FixedCompletions([]string{"1h", "3h", "8h"}, cobra.ShellCompDirectiveNoFileComp)))
	cmd.ValidArgsFunction = flags.Completion(holdKinds.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := holdKinds.parseOne(args)
		switch given := cmd.Flags().Changed; {
		case err != nil:
			return err
		case given("for") && given("until"):
			return errors.New("give --for or --until, not both")
		case !given("for") && !given("until"):
			return errors.New("say when the hold ends, as in --for 3h or --until 18:00")
		case len(h.reason) > hold.MaxHoldReason:
			return fmt.Errorf("--reason has %d bytes: use at most %d", len(h.reason), hold.MaxHoldReason)
		}
		end, err := parseEnd(forText, untilText, cmd.Flags().Changed("for"))
		if err != nil {
			return err
		}
		if h.client, err = flags.Connect(cmd); err != nil {
			return err
		}
		h.cmd, h.keepReason = cmd, !cmd.Flags().Changed("reason")
		if err := h.setEnd(cmd.Context(), end, untilText); err != nil {
			return err
		}
		if r.kind == nodeKind {
			return h.node(cmd.Context(), r)
		}
		return h.pod(cmd.Context(), r)
	}
	return cmd
}

// parseEnd checks --for or --until. The end itself has to wait for the cluster's time, which takes a request.
func parseEnd(forText, untilText string, relative bool) (func(now time.Time) time.Time, error) {
	if relative {
		length, err := parseLength("--for", forText)
		return func(now time.Time) time.Time { return now.Add(length) }, err
	}
	if _, err := parseMoment(untilText, time.Now()); err != nil {
		return nil, fmt.Errorf("--until: %w", err)
	}
	return func(now time.Time) time.Time {
		until, _ := parseMoment(untilText, now) // Whether it parses does not depend on now.
		return until
	}, nil
}

// holder is one run of the hold command.
type holder struct {
	cmd        *cobra.Command
	client     *apiclient.Client
	dry        dryRun
	now, until time.Time
	reason     string
	// keepReason leaves the reason of a hold that is in force.
	keepReason bool
}

// setEnd refuses a time that has passed or is too far ahead. If the user may not read the settings, the operator
// applies the maximum instead.
func (h *holder) setEnd(ctx context.Context, end func(time.Time) time.Time, typed string) error {
	s, unread := h.client.Settings(ctx)
	h.now = h.client.Now().Truncate(time.Second)
	h.until = end(h.now).Truncate(time.Second)
	if _, err := time.Parse(time.RFC3339, typed); err != nil && typed != "" {
		h.client.Notef("--until %q is taken as %s", typed, h.until.Format("Monday "+time.RFC3339))
	}
	switch {
	case !h.until.After(h.now):
		return fmt.Errorf("%s has passed (%s): give a later time, or use release to end a hold", hold.Timestamp(h.until), output.Relative(h.until, h.now))
	case h.until.UTC().Year() > 9999:
		return errors.New("--until is after the year 9999")
	case unread == nil:
		return checkHoldLimit(s, h.until, h.now)
	case h.dry != dryRunNone:
		h.client.Notef("the admin's maximum was not checked, since the operator's settings cannot be read: %v", unread)
	}
	return nil
}

func checkHoldLimit(s settings.Settings, until, now time.Time) error {
	if !s.Features.Holds {
		return errors.New("features.holds is off, so nothing can be held")
	}
	if limit, setting := hold.ManualLimit(s.Holds); until.Sub(now) > limit {
		return fmt.Errorf("a hold by hand may last %s (%s), and %s is later than that: the most you can ask is --for %[1]s",
			duration.Format(limit), setting, hold.Timestamp(until))
	}
	return nil
}

// write sets the annotations, and returns the end of the hold that they replace, or zero.
func (h *holder) write(meta *metav1.ObjectMeta) (replaced time.Time) {
	if before, _ := hold.ReadManualHold(meta.Annotations); before.Until.After(h.now) { // A bad value holds nothing.
		replaced = before.Until
	}
	if replaced.IsZero() || !h.keepReason {
		clearHold(meta)
	}
	metav1.SetMetaDataAnnotation(meta, hold.AnnotationHoldUntil, hold.Timestamp(h.until))
	if h.reason != "" {
		meta.Annotations[hold.AnnotationHoldReason] = h.reason
	}
	return replaced
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/liveness"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

var rolloutKinds = kindSet{statefulSetKind, deploymentKind, daemonSetKind, setKind}

// progress is one look at a rollout.
type progress struct {
	done  bool
	lines []string
	// recheckAt is when that may change although no object does, or zero.
	recheckAt time.Time
	// failure says why a workload's rollout will not complete.
	failure error
	// held is set while a hold, or its recent end, explains why Kubernetes has not finished.
	held bool
	// outage says what it means that the operator is suspect. It is nil if the rollout does not depend on the operator.
	outage func(liveness.Verdict) []string
}

func newRolloutStatus() *cobra.Command {
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "status (statefulset/NAME | deployment/NAME | daemonset/NAME | machineset/NAME)",
		Short:   "Wait for a rollout to finish, and name the pods or Machines that hold it up",
		Example: "  holdfast rollout status sts/dev --timeout 10m\n  holdfast rollout status deploy/web\n  holdfast rollout status machineset/proxies",
	}
	flags := apiclient.Bind(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "wait until the rollout is complete")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "fail after this long; 0 means never")
	cmd.ValidArgsFunction = flags.Completion(rolloutKinds.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := rolloutKinds.parseOne(args)
		if err != nil {
			return err
		}
		if timeout < 0 {
			return errors.New("--timeout must not be negative")
		}
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		if timeout > 0 {
			// Given a deadline, client-go's rate limiter can fail with an error of its own before ctx has ended.
			defer time.AfterFunc(timeout, cancel).Stop()
		}
		read := (&workloadFollower{kind: r.kind.gvk.Kind}).read
		if r.kind == setKind {
			read = machineSetProgress
		}
		var shown []string
		monitor := liveness.Monitor{Client: c}
		report := func(ctx context.Context) (bool, time.Duration, error) {
			p, err := read(ctx, c, &monitor, r.name)
			if err != nil {
				return true, 0, err
			}
			if err := ctx.Err(); err != nil && !p.done {
				return true, 0, err
			}
			if !slices.Equal(p.lines, shown) {
				for _, line := range p.lines {
					output.Linef(cmd.OutOrStdout(), "%s", line)
				}
			}
			shown = p.lines
			if p.recheckAt.IsZero() {
				return p.done, liveness.Interval, nil
			}
			return p.done, min(max(time.Until(p.recheckAt), time.Millisecond), liveness.Interval), nil
		}
		if watch {
			err = c.Follow(ctx, report)
		} else {
			_, _, err = report(ctx)
		}
		switch {
		case err != nil && cmd.Context().Err() != nil:
			return errors.New("interrupted before the rollout was complete")
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("timed out after %s waiting for the rollout of %s/%s", duration.Format(timeout), r.kind, r.name)
		}
		return err
	}
	return cmd
}

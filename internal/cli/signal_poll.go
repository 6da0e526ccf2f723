package cli

import (
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/signal"
)

func newSignalPoll() *cobra.Command {
	signals := kindSet{signalKind}
	cmd := &cobra.Command{
		Use:     "poll NAME",
		Short:   "Have the operator poll a Signal now",
		Long:    "Have the operator poll a Signal now, unless its server has asked for a pause. This needs the right to patch the Signal, and no wake token.",
		Example: "  holdfast signal poll disk-failing",
	}
	flags := apiclient.Bind(cmd)
	cmd.ValidArgsFunction = flags.Completion(signals.complete)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := signals.parseOne(args)
		if err != nil {
			return err
		}
		c, err := flags.Connect(cmd)
		if err != nil {
			return err
		}
		if err := c.Patch(cmd.Context(), &v1alpha1.Signal{ObjectMeta: metav1.ObjectMeta{Name: r.name}}, signal.PollRequest(time.Now())); err != nil {
			return err
		}
		output.Linef(cmd.OutOrStdout(), "signal/%s asked to poll; for the result: %s", r.name, whySignalStep(c.Commands(), r.name).Command)
		return nil
	}
	return cmd
}

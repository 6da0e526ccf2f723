package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/mirror/restore"
	"github.com/holdfast-operator/holdfast/internal/mirror/snapshot"
)

// snapshotItem is an item of `holdfast state list -o json`. Scripts depend on its fields.
type snapshotItem struct {
	Kind string `json:"kind"`
	restore.Entry
}

func newStateList() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [MIRROR]",
		Short: "List stored snapshots, from every source cluster",
		Example: `  holdfast state list networks
  holdfast state list --destination-context vault --destination-namespace backups`,
		Args: cobra.MaximumNArgs(1),
	}
	f := bindState(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		entries, err := f.listAll(cmd.Context(), args)
		switch {
		case len(entries) == 0 && err != nil:
			return err
		case f.format.Structured():
			list := itemList{Kind: "List", Items: []any{}}
			for _, e := range entries {
				list.Items = append(list.Items, snapshotItem{"StateSnapshot", e})
			}
			return errors.Join(err, f.format.Print(cmd.OutOrStdout(), list))
		case len(entries) == 0:
			output.Linef(cmd.ErrOrStderr(), "No snapshots found")
			return nil
		}
		table := output.NewTable(cmd.OutOrStdout())
		table.Row("MIRROR", "NAMESPACE", "OBJECT", "STATE", "BYTES", "AGE", "CLUSTER", "SNAPSHOT")
		for _, e := range entries {
			state := e.Role
			if state == snapshot.RoleCurrent && !e.DeletedAt.IsZero() {
				state = "deleted"
			}
			table.Row(e.Mirror, e.Source.Namespace, qualified(snapshot.KindOf(e.Source), e.Source.Name), state,
				strconv.FormatInt(e.Size, 10), output.Age(e.TakenAt, time.Now()), e.Source.Cluster, e.Snapshot)
		}
		return errors.Join(err, table.Flush())
	}
	return cmd
}

// listAll returns what it could list, beside the errors of the destinations that it could not.
func (f *stateFlags) listAll(ctx context.Context, mirrors []string) (entries []restore.Entry, err error) {
	c, err := f.Connect(f.cmd)
	if alone := f.namesDestination() && f.namespace != "" && f.cluster != restore.ThisCluster; err != nil && !alone {
		return nil, err
	}
	cluster := f.cluster
	if cluster == restore.ThisCluster {
		if cluster, _, err = restore.Identify(ctx, c); err != nil {
			return nil, err
		}
	}
	if len(mirrors) == 0 && (f.namesDestination() || f.namespace != "") {
		mirrors = []string{""}
	} else if len(mirrors) == 0 {
		if mirrors, err = c.Names(ctx, mirrorKind.gvk, ""); err != nil && !meta.IsNoMatchError(err) {
			return nil, err
		} else if len(mirrors) == 0 {
			c.Notef("there is no StateMirror here; name a destination with --destination-kubeconfig and --destination-namespace")
		}
	}
	var failures []error
	for _, mirror := range mirrors {
		var found []restore.Entry
		d, err := f.destination(ctx, c, mirror)
		if err == nil {
			found, err = d.List(ctx, mirror)
		}
		entries, failures = append(entries, f.filter(found, cluster)...), append(failures, err)
	}
	key := func(e restore.Entry) []string {
		return []string{e.Mirror, e.Source.Cluster, e.Source.Namespace, e.Source.Kind, e.Source.Name, e.Role}
	}
	slices.SortStableFunc(entries, func(a, b restore.Entry) int { return slices.Compare(key(a), key(b)) })
	return entries, errors.Join(failures...)
}

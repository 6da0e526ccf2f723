package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/requeue"
	"github.com/holdfast-operator/holdfast/internal/mirror"
	"github.com/holdfast-operator/holdfast/internal/mirror/restore"
)

// maxNamed bounds the objects that one note names.
const maxNamed = 10

// sources returns the mirror's. If this cluster does not show it, they are guessed from the snapshots.
func (s *stateRun) sources(ctx context.Context) (sources []*mirror.Source, guessed bool, err error) {
	var obj v1alpha1.StateMirror
	switch err := s.client.Get(ctx, client.ObjectKey{Name: s.report.Mirror}, &obj); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || apierrors.IsForbidden(err):
		return restore.GuessSources(s.entries), true, nil
	case err != nil:
		return nil, false, err
	}
	plan, err := mirror.NewPlan(&obj, s.here)
	if err != nil {
		s.report.Problems = append(s.report.Problems, fmt.Sprintf("StateMirror %s copies nothing: %v", obj.Name, err))
		return nil, false, nil
	}
	return plan.Sources, false, nil
}

// survey returns the objects that the flags choose and that have no snapshot from the chosen cluster. It
// reports the sources that cannot work as they are written.
func (s *stateRun) survey(ctx context.Context, sources []*mirror.Source) (found []restore.Unstored, err error) {
	survey, err := restore.NewSurvey(s.client, s.client.Config, s.cmd.Flag("namespace").Value.String(), s.entries)
	if err != nil {
		return nil, err
	}
	for _, source := range sources {
		if !s.allowsKind(source.GroupKind()) {
			continue
		}
		unstored, doubt, sourceErr := survey.Source(ctx, source)
		switch problem := requeue.AsProblem(sourceErr); {
		case problem != nil:
			s.report.Problems = append(s.report.Problems, problem.Message)
		case sourceErr != nil:
			err = errors.Join(err, sourceErr)
		case doubt != nil && doubt.Mistyped:
			s.report.Problems = append(s.report.Problems, doubt.Message)
		case doubt != nil:
			s.notef("%s", doubt.Message)
		}
		found = append(found, slices.DeleteFunc(unstored, func(u restore.Unstored) bool { return !allows(s.name, u.Source.Name) })...)
	}
	return found, err
}

// findUncopied adds a result for each object that has state and no snapshot.
func (s *stateRun) findUncopied(ctx context.Context, sources []*mirror.Source, guessed bool) ([]restore.Result, error) {
	if guessed && s.here != "" && s.report.SourceCluster != s.here {
		s.warnOfUnstored(ctx) // Nothing here says that these objects should be in another cluster's backup.
		return nil, nil
	}
	if guessed {
		s.notef("StateMirror %s cannot be read here, so every object of a stored kind is expected to have a snapshot, and only stored fields are compared", s.report.Mirror)
	}
	unstored, err := s.survey(ctx, sources)
	var results []restore.Result
	for _, u := range unstored {
		if !u.Empty {
			u.Source.Cluster = s.report.SourceCluster
			results = append(results, restore.Result{
				Entry:   restore.Entry{Mirror: s.report.Mirror, Source: u.Source},
				Outcome: restore.NotCopied, Message: cmp.Or(u.Why, "it has no snapshot from cluster "+s.report.SourceCluster),
			})
		}
	}
	return results, err
}

// warnOfUnstored names the objects that a restore has nothing for. Whether one ever had state cannot be known, so it is no failure.
func (s *stateRun) warnOfUnstored(ctx context.Context) {
	if s.snapshot != "" {
		return
	}
	sources, guessed, err := s.sources(ctx)
	var unstored []restore.Unstored
	if err == nil {
		// Without the selector, this would name every Secret in the cluster.
		unstored, err = s.survey(ctx, slices.DeleteFunc(sources, func(source *mirror.Source) bool { return guessed && source.IsSecret() }))
	}
	if err != nil {
		s.notef("some objects may have no snapshot: %v", err)
	}
	var names []string
	for _, u := range unstored {
		names = append(names, objectName(u.Source))
	}
	if s.unstored = len(names); s.unstored > 0 {
		s.notef("there is no snapshot from cluster %s to restore onto %s", s.report.SourceCluster, some(names, maxNamed))
	}
}

// warnOfFieldless names the objects of which only references are stored. That is what a mistyped path leaves, but
// also an object that had no state, so it is no failure.
func (s *stateRun) warnOfFieldless() {
	var names []string
	for _, result := range s.report.Results {
		if result.OnlyReferences {
			names = append(names, objectName(result.Source))
		}
	}
	if s.fieldless = len(names); s.fieldless > 0 {
		s.notef("only references are stored for %s: the mirror's fields were empty or mistyped", some(names, maxNamed))
	}
}

// some lists up to limit names, and counts the rest.
func some(names []string, limit int) string {
	if more := len(names) - limit; more > 0 {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:limit], ", "), more)
	}
	return strings.Join(names, ", ")
}

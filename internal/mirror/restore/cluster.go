package restore

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ThisCluster stands in place of an ID for the cluster that is being restored into.
const ThisCluster = "this"

// Cluster is one that has snapshots at the destination.
type Cluster struct {
	ID        string
	Snapshots int
	LastWrite time.Time
}

// clustersOf returns the latest writer first.
func clustersOf(entries []Entry) (clusters []Cluster) {
	for _, e := range entries {
		i := slices.IndexFunc(clusters, func(c Cluster) bool { return c.ID == e.Source.Cluster })
		if i < 0 {
			i, clusters = len(clusters), append(clusters, Cluster{ID: e.Source.Cluster})
		}
		if clusters[i].Snapshots++; e.TakenAt.After(clusters[i].LastWrite) {
			clusters[i].LastWrite = e.TakenAt
		}
	}
	slices.SortStableFunc(clusters, func(a, b Cluster) int { return b.LastWrite.Compare(a.LastWrite) })
	return clusters
}

// targetCluster is what is known of the cluster that is being restored into.
type targetCluster struct {
	id      string
	created time.Time
	// upToDate is set if its own snapshots have nothing to bring back.
	upToDate bool
	// restoredFromOther is set if one of its objects was restored from the other cluster.
	restoredFromOther bool
}

// other returns the cluster beside this one, if exactly those two have snapshots.
func (target targetCluster) other(clusters []Cluster) (Cluster, bool) {
	i := slices.IndexFunc(clusters, func(c Cluster) bool { return c.ID == target.id })
	if len(clusters) != 2 || i < 0 {
		return Cluster{}, false
	}
	return clusters[1-i], true
}

// chooseCluster returns the ID to restore from. asked may be empty.
func chooseCluster(clusters []Cluster, asked string, target targetCluster) (string, error) {
	if asked == ThisCluster {
		asked = target.id
	}
	other, pair := target.other(clusters)
	lines := []string{"several clusters have snapshots: choose one with --source-cluster"}
	switch {
	case asked != "" && slices.ContainsFunc(clusters, func(c Cluster) bool { return c.ID == asked }):
		return asked, nil
	case asked != "":
		lines[0] = fmt.Sprintf("cluster %s has no snapshots: choose one of these with --source-cluster", asked)
	case len(clusters) == 1:
		return clusters[0].ID, nil
	case pair && target.upToDate && (target.restoredFromOther || other.LastWrite.Before(target.created)):
		return other.ID, nil
	}
	for _, c := range clusters {
		line := fmt.Sprintf("%s: %d stored, the latest at %s", c.ID, c.Snapshots, c.LastWrite.UTC().Format(time.RFC3339))
		if c.ID == target.id {
			line += " (this cluster)"
		}
		lines = append(lines, line)
	}
	return "", errors.New(strings.Join(lines, "\n"))
}

package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/text/spelling"
)

// userKeys are the names that users write. Only these are looked for, so that a key which a newer
// operator writes is not taken for a mistake.
var userKeys = []string{
	hold.LabelProtect, hold.AnnotationTrackerName, hold.AnnotationTrackerPort, hold.AnnotationRelease,
	hold.AnnotationIdleTimeout, hold.AnnotationDrainDeadline, hold.AnnotationBusyProbe,
	heartbeat.AnnotationExempt, heartbeat.AnnotationFirstTimeout,
}

// checkKeys finds misspelt keys, labels written as annotations, and the reverse.
func (e *exam) checkKeys(o object, meta metav1.Object) {
	check := func(written string, values map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			meant := intended(key)
			level, proper, present := warning, "annotation", meta.GetAnnotations()
			if meant == hold.LabelProtect {
				level, proper, present = failure, "label", meta.GetLabels()
			}
			if meant == "" || (key == meant && written == proper) {
				continue
			}
			if _, found := present[meant]; found {
				level = warning
			}
			e.add(level, "MisspeltKey", o, fmt.Sprintf("the %s %s has no effect", written, key), fmt.Sprintf("replace it with the %s %s", proper, meant))
		}
	}
	check("label", meta.GetLabels())
	check("annotation", meta.GetAnnotations())
}

// intended returns the user key that key is or resembles, or "".
func intended(key string) string {
	domain, name, found := strings.Cut(strings.ToLower(key), "/")
	if !found || (!strings.HasPrefix(domain, "holdfast") && spelling.Distance(domain+"/", hold.Prefix) > 2) {
		return ""
	}
	best, least := "", 3
	for _, candidate := range userKeys {
		short := strings.TrimPrefix(candidate, hold.Prefix)
		d := spelling.Distance(name, short)
		if strings.HasPrefix(name, short) {
			d = min(d, 2)
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best
}

package heartbeat

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/kube/fieldpath"
	"github.com/holdfast-operator/holdfast/watchers"
)

// beatFields are where conditions keep their heartbeat: in Nodes, Pods, and Gardener's kinds and Deployments.
var beatFields = []string{"lastHeartbeatTime", "lastProbeTime", "lastUpdateTime"}

// Source reads an object's signals. It is safe for concurrent use. Its errors never quote a value, which may be secret.
type Source struct {
	// Names has a name for each signal, for messages.
	Names []string
	// Read takes the object itself, or for a lease source its Lease.
	Read func(*unstructured.Unstructured) ([]watchers.Signal, error)
}

// NewSource fails for a path that cannot be parsed.
func NewSource(spec v1alpha1.HeartbeatSource) (Source, error) {
	switch {
	case spec.Lease != nil:
		return fieldSource(".spec.renewTime", "its Lease")
	case spec.Field != "":
		return fieldSource(spec.Field, spec.Field)
	case len(spec.Conditions) == 0:
		return Source{}, errors.New("set one of field, conditions and lease")
	}
	for i, name := range spec.Conditions {
		// Only the first entry would ever be filled in. The second would stay missing and make every object stale.
		if slices.Index(spec.Conditions, name) < i {
			return Source{}, fmt.Errorf("condition %s is listed twice", name)
		}
	}
	source := Source{Read: func(obj *unstructured.Unstructured) ([]watchers.Signal, error) {
		return readConditions(obj, spec.Conditions)
	}}
	for _, name := range spec.Conditions {
		source.Names = append(source.Names, "condition "+name)
	}
	return source, nil
}

func fieldSource(text, name string) (Source, error) {
	path, err := fieldpath.Parse(text)
	if err != nil {
		return Source{}, err
	}
	return Source{Names: []string{name}, Read: func(obj *unstructured.Unstructured) ([]watchers.Signal, error) {
		value, _, err := path.Get(obj.Object)
		if err != nil {
			return nil, err
		}
		beat, ok := readBeat(value)
		if !ok {
			return nil, fmt.Errorf("%s is not an RFC 3339 or Unix timestamp", name)
		}
		return []watchers.Signal{{Beat: beat, Missing: beat == 0}}, nil
	}}, nil
}

func readConditions(obj *unstructured.Unstructured, names []string) ([]watchers.Signal, error) {
	value, _, err := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions")
	conditions, isList := value.([]any)
	if err != nil || (value != nil && !isList) {
		return nil, errors.New(".status.conditions is not a list")
	}
	signals := slices.Repeat([]watchers.Signal{{Missing: true}}, len(names))
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		name, isText := condition["type"].(string)
		if !isText {
			return nil, errors.New(".status.conditions has an item with no type")
		}
		i := slices.Index(names, name)
		if i < 0 {
			continue
		}
		if !signals[i].Missing {
			return nil, fmt.Errorf("condition %s appears twice", name)
		}
		if signals[i], err = readCondition(condition); err != nil {
			return nil, fmt.Errorf("condition %s: %w", name, err)
		}
	}
	return signals, nil
}

func readCondition(condition map[string]any) (watchers.Signal, error) {
	var signal watchers.Signal
	switch status, _ := condition["status"].(string); status {
	case "True":
	case "False", "Unknown", "Progressing": // Gardener has the last.
		signal.Failing = true
	default:
		return signal, errors.New(`its status is not "True", "False" or "Unknown"`)
	}
	for _, field := range beatFields {
		beat, ok := readBeat(condition[field])
		if !ok {
			return signal, fmt.Errorf("%s is not a timestamp", field)
		}
		if signal.Beat = beat; beat != 0 {
			break
		}
	}
	return signal, nil
}

// readBeat returns zero for a value that is not set.
func readBeat(value any) (beat int64, ok bool) {
	switch v := value.(type) {
	case nil:
		return 0, true
	case int64:
		return v, true
	case float64:
		return int64(math.Float64bits(v)), true
	case string:
		if v == "" {
			return 0, true
		}
		// RFC 3339 and the API server allow a lower-case t and z, and Go does not.
		if t, err := time.Parse(time.RFC3339Nano, strings.ToUpper(v)); err == nil {
			return TimeBeat(t), true
		}
		if n, err := strconv.ParseInt(v, 10, 64); err == nil {
			return n, true
		}
		if f, err := strconv.ParseFloat(v, 64); err == nil && !math.IsNaN(f) && !math.IsInf(f, 0) {
			return readBeat(f)
		}
	}
	return 0, false
}

// TimeBeat returns the beat of a timestamp. A beat of zero means "never reported", so only the zero time gets
// it, and not the Unix epoch, which an agent with an unset clock may well send.
func TimeBeat(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()<<1 | 1
}

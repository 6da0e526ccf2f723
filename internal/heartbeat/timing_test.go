package heartbeat

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func TestParseTimingNamesTheBadField(t *testing.T) {
	timing, err := ParseTiming(v1alpha1.Timing{StaleAfter: "3m", FirstHeartbeatTimeout: "1d", DeletionGracePeriod: "0s"})
	require.NoError(t, err)
	require.Equal(t, Timing{StaleAfter: 3 * time.Minute, FirstTimeout: 24 * time.Hour}, timing)

	for problem, spec := range map[string]v1alpha1.Timing{
		`staleAfter: "0s" is out of range`:               {StaleAfter: "0s"},
		`staleAfter: "3" has no unit`:                    {StaleAfter: "3"},
		`firstHeartbeatTimeout: "1001d" is out of range`: {StaleAfter: "3m", FirstHeartbeatTimeout: "1001d"},
		`deletionGracePeriod: "-1s" is out of range`:     {StaleAfter: "3m", FirstHeartbeatTimeout: "3m", DeletionGracePeriod: "-1s"},
	} {
		_, err := ParseTiming(spec)
		require.ErrorContains(t, err, problem)
	}
}

func TestAnnotations(t *testing.T) {
	timing := Timing{StaleAfter: time.Minute, FirstTimeout: time.Hour}
	for name, c := range map[string]struct {
		annotations  map[string]string
		exempt       bool
		firstTimeout time.Duration
		problem      string
	}{
		"none":            {firstTimeout: time.Hour},
		"exempt":          {annotations: map[string]string{AnnotationExempt: "true"}, exempt: true, firstTimeout: time.Hour},
		"not exempt":      {annotations: map[string]string{AnnotationExempt: "false"}, firstTimeout: time.Hour},
		"own timeout":     {annotations: map[string]string{AnnotationFirstTimeout: "2h"}, firstTimeout: 2 * time.Hour},
		"bad exemption":   {annotations: map[string]string{AnnotationExempt: "yes"}, problem: `holdfast.dev/exempt is "yes"`},
		"empty exemption": {annotations: map[string]string{AnnotationExempt: ""}, problem: `holdfast.dev/exempt is ""`},
		"bad timeout":     {annotations: map[string]string{AnnotationFirstTimeout: "0s", AnnotationExempt: "false"}, problem: AnnotationFirstTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			h := timing.Describe(&metav1.ObjectMeta{UID: "u", Annotations: c.annotations})
			require.EqualValues(t, "u", h.UID)
			require.Equal(t, c.exempt, h.Exempt)
			if c.problem != "" {
				require.ErrorContains(t, h.Err, c.problem)
				return
			}
			require.NoError(t, h.Err)
			require.Equal(t, c.firstTimeout, h.FirstTimeout)
		})
	}
}

func TestMatches(t *testing.T) {
	obj := &metav1.ObjectMeta{Namespace: "edge", Labels: map[string]string{"tier": "a"}}
	for name, c := range map[string]struct {
		change func(*v1alpha1.Target)
		want   bool
	}{
		"another version":   {func(t *v1alpha1.Target) { t.APIVersion = "example.com/v2" }, true},
		"another group":     {func(t *v1alpha1.Target) { t.APIVersion = "v1" }, false},
		"its namespace":     {func(t *v1alpha1.Target) { t.Namespaces = []string{"core", "edge"} }, true},
		"another namespace": {func(t *v1alpha1.Target) { t.Namespaces = []string{"core"} }, false},
		"its label":         {func(t *v1alpha1.Target) { t.Selector.MatchLabels = obj.Labels }, true},
		"another label":     {func(t *v1alpha1.Target) { t.Selector.MatchLabels = map[string]string{"tier": "b"} }, false},
		"a bad selector":    {func(t *v1alpha1.Target) { t.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{{}} }, false},
	} {
		target := v1alpha1.Target{KindReference: v1alpha1.KindReference{APIVersion: "example.com/v1", Kind: "Tunnel"}}
		c.change(&target)
		require.Equal(t, c.want, target.Matches(schema.GroupKind{Group: "example.com", Kind: "Tunnel"}, obj), name)
	}
}

func TestAMarkIsPatchedOntoOneVersionAndReadBack(t *testing.T) {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}}
	_, found := ReadMark(obj)
	require.False(t, found)

	want := Mark{Policy: "tunnels", Reason: `"quoted"`, Since: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	patch, err := MarkPatch(obj, &want)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(patch, obj))
	got, found := ReadMark(obj)
	require.True(t, found)
	require.Equal(t, want, got)

	patch, err = MarkPatch(obj, nil)
	require.NoError(t, err)
	require.JSONEq(t, `{"metadata": {"resourceVersion": "7", "annotations": {"holdfast.dev/marked-for-deletion": null}}}`, string(patch))
}

func TestAGarbledMarkIsFoundAndEmpty(t *testing.T) {
	for _, value := range []string{"", "true", `{"policy": "tunnels", "since": "soon"}`} {
		mark, found := ReadMark(&metav1.ObjectMeta{Annotations: map[string]string{AnnotationMark: value}})
		require.True(t, found, value)
		require.Zero(t, mark, value)
	}
}

// FuzzAnnotations checks that an object's own text can give it no wait out of range, and no mark that is missed.
func FuzzAnnotations(f *testing.F) {
	for _, text := range []string{"true", "2h", "-1s", "9999999d", `{"policy": "tunnels", "since": "2030-01-01T00:00:00Z"}`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		annotated := func(key string) *metav1.ObjectMeta {
			return &metav1.ObjectMeta{Annotations: map[string]string{key: text}}
		}
		if h := (Timing{}).Describe(annotated(AnnotationFirstTimeout)); h.Err == nil {
			require.True(t, time.Second <= h.FirstTimeout && h.FirstTimeout <= maxWait)
		}
		if h := (Timing{}).Describe(annotated(AnnotationExempt)); h.Err == nil && !h.Exempt {
			require.Contains(t, []string{"false", "f", "0"}, strings.ToLower(text))
		}
		_, found := ReadMark(annotated(AnnotationMark))
		require.True(t, found)
	})
}

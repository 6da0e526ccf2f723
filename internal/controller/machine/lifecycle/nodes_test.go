package lifecycle

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func TestWhichDeletedNodeEndsItsMachine(t *testing.T) {
	m := &v1alpha1.Machine{Status: v1alpha1.MachineStatus{ProviderID: "cloud://1"}}
	// A Node is deleted if written as !name. One named admin was claimed by hand, and the others by their provider ID.
	for nodes, want := range map[string]string{
		"":         "",
		"a":        "",
		"!a":       "a",
		"a b":      "SeveralNodes",
		"!a b":     "NodeDeletionHeld",
		"!a admin": "NodeDeletionHeld",
		"!a !b":    "a",
		"a !admin": "admin",
	} {
		var list []corev1.Node
		for word := range strings.FieldsSeq(nodes) {
			node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: strings.TrimPrefix(word, "!")}}
			if node.Name != word {
				node.DeletionTimestamp = new(metav1.Now())
			}
			if node.Name != "admin" {
				node.Spec.ProviderID = m.Status.ProviderID
			}
			list = append(list, node)
		}
		got, doubts := nodesEnding(m, list)
		for _, doubt := range doubts {
			got += doubt.Reason
		}
		assert.Equal(t, want, got, nodes)
	}
}

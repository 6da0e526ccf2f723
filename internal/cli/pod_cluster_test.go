package cli

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
	"github.com/holdfast-operator/holdfast/internal/cli/podview"
	"github.com/holdfast-operator/holdfast/internal/hold"
)

func TestTheServerLeavesOutOnlyPodsThatCannotHaveOptedIn(t *testing.T) {
	optedIn := map[string]string{hold.LabelProtect: "true"}
	viewer := podview.New(podview.UnknownSettings())
	viewer.Add(hold.KindNamespace, &metav1.ObjectMeta{Name: "whole", Labels: optedIn})
	viewer.Add(hold.KindDeployment, &metav1.ObjectMeta{Namespace: "partly", Name: "web", Labels: optedIn})
	viewer.Add(hold.KindDeployment, &metav1.ObjectMeta{Namespace: "plain", Name: "web"})
	read := func(selector, namespace string, pod labels.Set) bool {
		return slices.ContainsFunc(candidateQueries(viewer, apiclient.Query{Labels: selector}), func(q apiclient.Query) bool {
			parsed, err := labels.Parse(q.Labels)
			require.NoError(t, err)
			return (q.Namespace == "" || q.Namespace == namespace) && parsed.Matches(pod)
		})
	}

	assert.False(t, read("", "plain", nil))
	assert.True(t, read("", "whole", nil))
	assert.True(t, read("", "partly", nil))
	assert.True(t, read("", "plain", labels.Set{hold.LabelProtect: "a typo"}))
	assert.True(t, read("", "plain", labels.Set{hold.LabelPodUID: "uid"}))
	assert.True(t, read("team in (a,b)", "whole", labels.Set{"team": "a"}))
	assert.False(t, read("team in (a,b)", "whole", labels.Set{"team": "c", hold.LabelPodUID: "uid"}))

	for i := range maxNamespaceLists {
		viewer.Add(hold.KindNamespace, &metav1.ObjectMeta{Name: fmt.Sprint(i), Labels: optedIn})
	}
	assert.Equal(t, []apiclient.Query{{}}, candidateQueries(viewer, apiclient.Query{}))
	viewer = podview.New(podview.UnknownSettings())
	viewer.SetUnread(hold.KindDeployment)
	assert.True(t, read("", "plain", nil), "its Deployment may have opted in")
}

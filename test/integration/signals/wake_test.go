package signals

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
	"github.com/holdfast-operator/holdfast/test/rig/suite"
)

const wakeable = `http: {url: "URL", interval: 1h}, wake: {tokenSecretRef: {name: NS, key: token}}`

func TestAnInstallWithoutWakesSaysSoAndTheCommandStillPolls(t *testing.T) {
	s := parallelSpace(t)
	s.configMaps("a")
	assert.Contains(t, s.awaitCondition(s.signal(wakeable), v1alpha1.ConditionWarning, signal.ReasonWakeUnusable), "--wake-bind-address")
	s.answer(http.StatusOK, `["a"]`)
	s.holdfast("signal poll NS")
	s.awaitSignalled("a")
}

func TestAWakeToAnyReplicaPolls(t *testing.T) {
	s := newSpace(t)
	s.configMaps("leader", "standby", "named-in-the-body")
	s.secret("NS", "right")
	made := s.signal(wakeable)
	_, err := s.tryToCreate("NS-asleep", `http: {url: "URL", interval: 1h}, select: "false"`)
	require.NoError(t, err)
	ports, err := address.FreePorts(2)
	require.NoError(t, err)
	post := func(port, name, token string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.fill("http://"+port+"/signals/"+name), strings.NewReader(`["named-in-the-body"]`))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}

	suite.Restart(t, &operator, cluster, options, func() {
		for _, port := range ports {
			replica, err := operatorproc.Start(t.Context(), cluster, operatorproc.Options{LeaderElect: true, Args: []string{"--wake-bind-address=" + port}})
			require.NoError(t, err)
			defer replica.Kill()
			s.awaitCondition(made, v1alpha1.ConditionWarning, signal.ReasonNoWarning) // So the first replica leads.
		}
		for i, role := range []string{"leader", "standby"} {
			s.Eventually("a wrong token to be refused", func() bool { return post(ports[i], "NS", "wrong") == http.StatusUnauthorized })
			assert.Equal(t, http.StatusNotFound, post(ports[i], "NS-asleep", "right"))
			assert.Equal(t, http.StatusNotFound, post(ports[i], "none", "right"))

			s.answer(http.StatusOK, `["`+role+`"]`)
			require.Equal(t, http.StatusAccepted, post(ports[i], "NS", "right"))
			s.awaitSignalled(role)
			require.True(t, s.Get(made.Name, made))
			assert.Equal(t, role == "standby", made.Annotations[signal.AnnotationPoll] != "")
		}
	})
}

package trackerclient

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

func TestAnOverLongListOfWorkIsAnError(t *testing.T) {
	list := func(n int) string { return `"work":[` + strings.Repeat(`{},`, n-1) + `{}]` }
	status, err := answering(`{"total":0,"sessions":[],`+list(trackerapi.MaxWork)+`}`).Status(t.Context(), nowhere, "exec")
	require.NoError(t, err)
	assert.Len(t, status.Work, trackerapi.MaxWork)
	_, err = answering(`{"total":0,`+list(trackerapi.MaxWork+1)+`}`).Status(t.Context(), nowhere, "exec")
	assert.ErrorContains(t, err, `/status did not answer the JSON we expect: "work" lists more than`)

	full := `{` + list(trackerapi.MaxWork) + `},`
	node, err := answering(`{"containers":[{`+list(trackerapi.MaxWork+1)+`},`+strings.Repeat(full, 200)+`{}]}`).NodeStatus(t.Context(), nowhere)
	require.NoError(t, err)
	kept := 0
	for _, c := range node.Containers {
		kept += len(c.Work)
	}
	assert.LessOrEqual(t, kept, maxNodeWork+trackerapi.MaxWork)
	assert.NotEmpty(t, node.Containers[0].Error)
	assert.Empty(t, node.Containers[1].Error)
	assert.NotEmpty(t, node.Containers[200].Error)
	assert.Empty(t, node.Containers[201].Error, "it has no work to lose")
}

func TestWhetherATrackerLookedForWorkIsABoolean(t *testing.T) {
	for field, want := range map[string]bool{``: false, `,"lookedForWork":true`: true, `,"lookedForWork":"yes"`: false} {
		client, bad := answering(`{"total":0,"containers":[]`+field+`}`), strings.Contains(field, "yes")
		status, err := client.Status(t.Context(), nowhere, "cpu")
		assert.Equal(t, bad, err != nil, field)
		assert.Equal(t, want, status.LookedForWork, field)
		node, err := client.NodeStatus(t.Context(), nowhere)
		assert.Equal(t, bad, err != nil, field)
		assert.Equal(t, want, node.LookedForWork, field)
	}
}

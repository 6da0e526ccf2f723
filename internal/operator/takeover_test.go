package operator

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestAStandbyPreparesOnceForEachSilenceOfTheLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		versions, checks := []string{"1", "2", "", "", "3", "3", "3", "4", "5", "5"}, 0
		var preparedAfter []int

		whenUnchanged(ctx, func(context.Context) string {
			if checks++; checks == len(versions) {
				cancel()
			}
			return versions[checks-1]
		}, func(context.Context) { preparedAfter = append(preparedAfter, checks) })

		assert.Equal(t, []int{6, 10}, preparedAfter)
	})
}

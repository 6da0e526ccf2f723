package agent

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFindingNobodyWhileWorkCannotBeReadLeavesHeld(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.login()
		r.with(func() { r.logins.workErr = os.ErrPermission })
		r.start(DefaultConfig())
		assert.Equal(t, statusTrue, r.condition(held).Status, "a login is enough")
		r.with(func() { r.logins.sessions, r.logins.terminals = nil, nil })
		r.advance(time.Minute)
		assert.Equal(t, statusTrue, r.condition(held).Status)
		r.with(func() { r.logins.workErr = nil })
		r.advance(scanInterval + minGap)
		assert.Equal(t, statusFalse, r.condition(held).Status)
	})
}

package spelling

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDistance(t *testing.T) {
	for pair, want := range map[[2]string]int{
		{"", ""}: 0, {"", "abc"}: 3, {"same", "same"}: 0, {"kitten", "sitting"}: 3, {"flaw", "lawn"}: 2, {"ab", "ba"}: 2,
	} {
		assert.Equal(t, want, Distance(pair[0], pair[1]), pair)
		assert.Equal(t, want, Distance(pair[1], pair[0]), pair)
	}
}

func TestClosestOffersOnlyNearMisses(t *testing.T) {
	for name, want := range map[string]string{
		"intervall": "interval", "INTERVAL": "interval", "idle_timeout": "idleTimeout", "timeuot": "timeout", "ttys": "tty",
		"tcy": "tty", "colour": "", "intervalsss": "", "t": "", "": "",
	} {
		assert.Equal(t, want, Closest(name, []string{"interval", "idleTimeout", "timeout", "tty", "tcp"}), name)
	}
}

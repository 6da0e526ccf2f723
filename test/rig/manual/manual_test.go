package manual

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandAndBlockIsFound(t *testing.T) {
	samples, err := Parse("page", strings.ReplaceAll(`Text.
FENCEsh
# only a comment
a && b   # and && more

c 'x # y && z' "\" # && " a#b \
  (d && e)
f <<'END'
# kept
END
FENCE
1. A step.

   ~~~yaml
   a:
     b: c
   ~~~
`, "FENCE", "```"))
	require.NoError(t, err)
	assert.Equal(t, []Sample{
		{"page", 4, 2, Shell, "a"},
		{"page", 4, 2, Shell, "b"},
		{"page", 6, 2, Shell, `c 'x # y && z' "\" # && " a#b (d && e)`},
		{"page", 8, 2, Shell, "f <<'END'\n# kept\nEND"},
		{"page", 15, 14, "yaml", "a:\n  b: c\n"},
	}, samples)

	_, err = Parse("page", "\n```sh\na\n")
	assert.EqualError(t, err, "page:2: the block is never closed")
}

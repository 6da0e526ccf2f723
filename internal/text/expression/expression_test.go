package expression

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const maxCost = 20_000

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func evaluate(t *testing.T, text, body string) (bool, error) {
	t.Helper()
	e, err := CompileBool(text, maxCost)
	require.NoError(t, err, text)
	return e.Bool(t.Context(), Reply{Body: []byte(body), Status: 503, Now: now})
}

func TestExpressionsThatPeopleWrite(t *testing.T) {
	for text, body := range map[string]string{
		`body.queue.size() > 0`:                                 `{"queue": [1]}`,
		`body.jobs > 0 && body.jobs == 2`:                       `{"jobs": 2}`,
		`body.exists(k, k.execution_state == "busy")`:           `[{"execution_state": "idle"}, {"execution_state": "busy"}]`,
		`now - timestamp(body.last) < duration("1h")`:           `{"last": "2030-01-01T11:30:00.123456Z"}`,
		`now - timestamp(int(body.ms) / 1000) < duration("1m")`: `{"ms": 1893499190000}`,
		`body.?busy.orValue(true) && !has(body.busy)`:           `{}`,
		`status == 503`:                           ``,
		`body == "draining"`:                      "draining\n",
		`body.matches("(?m)^jobs_running [1-9]")`: "# HELP jobs_running\njobs_running 3\n",
		`body`: `true`,
	} {
		result, err := evaluate(t, text, body)
		require.NoError(t, err, text)
		assert.True(t, result, text)
	}
	result, err := evaluate(t, `body.jobs > 0`, `{"jobs": 0}`)
	require.NoError(t, err)
	assert.False(t, result)
}

func TestABadExpressionNamesItsPosition(t *testing.T) {
	for text, want := range map[string]string{
		"body.jobs >":                        "line 1, column 12: Syntax error",
		"status == 200 &&\n bdy.x":           "line 2, column 2: undeclared reference to 'bdy'",
		`status == "200"`:                    "line 1, column 8: found no matching overload",
		`[body].map(x, [x, x]) == []`:        "line 1, column 19: only one item",
		`"a".matches(body)`:                  "column 13: the pattern must be a quoted string",
		`body.matches("(a?){1000}")`:         "the pattern is too large",
		`body.matches("(?i)[B-\U0001e942]")`: "must be ASCII",
		`body.matches(r"(?i)[B-\x{1e942}]")`: "must be ASCII",
		`body.matches("(")`:                  "missing closing )",
		"status":                             "of type int, not true or false",
		"":                                   "line 1, column 1",
	} {
		_, err := CompileBool(text, maxCost)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAReplyThatDoesNotFitIsAnErrorThatDoesNotQuoteIt(t *testing.T) {
	for text, want := range map[string]string{
		`body.jobs > 0`:                "no such key: jobs",
		`body.token`:                   "of type string, not true or false",
		`timestamp(body.token) < now`:  "convert",
		`int(body.token) > 0`:          "convert",
		`body[body.token] == 1`:        "no such key",
		`now.getHours(body.token) > 1`: "not of the kind",
	} {
		_, err := evaluate(t, text, `{"token": "hunter2"}`)
		assert.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2", text)
	}
}

func TestTheCostIsLimited(t *testing.T) {
	list, text := "["+strings.Repeat("1,", 999)+"1]", strings.Repeat("a", 60_000)
	for expression, body := range map[string]string{
		`body.all(a, body.all(b, body.all(c, true)))`:                          list,
		`[body]` + strings.Repeat(`.map(x, x+x)`, 40) + `.size() > 0`:          text,
		`[body]` + strings.Repeat(`.map(x, x + x)`, 35) + `.exists(x, 2 in x)`: list,
		`body.map(a, body.map(b, body)) == []`:                                 list,
		`body.all(a, body == body)`:                                            list,
		`[1, 2, 3].all(a, !body.matches("b"))`:                                 text,
	} {
		_, err := evaluate(t, expression, body)
		assert.ErrorContains(t, err, "costs more than the limit of 20000", expression)
	}
}

func FuzzBool(f *testing.F) {
	f.Add(`body.a[0] > status`, `{"a": [1]}`)
	f.Fuzz(func(t *testing.T, text, body string) {
		e, err := CompileBool(text[:min(len(text), 512)], maxCost)
		if err == nil {
			_, err = e.Bool(t.Context(), Reply{Body: []byte(body)})
		}
		if err != nil {
			require.Less(t, len(err.Error()), 2*maxCause)
		}
	})
}

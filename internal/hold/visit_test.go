package hold_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/watchers"
)

func visitsJSON(visits ...hold.Visit) string {
	data, _ := json.Marshal(visits)
	return string(data)
}

func TestSessionsAreAttributedToTheVisitThatOpenedThem(t *testing.T) {
	at := func(seconds float64) time.Time { return now.Add(time.Duration(seconds * float64(time.Second))) }
	terminal := func(name, container string, seconds float64) watchers.Session {
		return watchers.Session{Kind: watchers.SessionTerminal, Terminal: name, Container: container, Since: at(seconds)}
	}
	earlier, _ := json.Marshal(hold.Report{Sessions: []hold.ReportedSession{
		{Kind: watchers.SessionTerminal, Terminal: "pts/9", Since: at(-9000), KubernetesUser: "long-ago"},
	}})
	f := facts(inUse)
	f.Pod.Annotations = text{hold.AnnotationReport: string(earlier), hold.AnnotationVisits: visitsJSON(
		hold.Visit{User: "left", TTY: true, At: at(-8)},
		hold.Visit{User: "first\x1b", TTY: true, At: at(0)},
		hold.Visit{User: "script", At: at(0.1)},
		hold.Visit{User: "elsewhere", TTY: true, Container: "other", At: at(1.1)},
		hold.Visit{User: "second", TTY: true, At: at(1)},
	)}
	f.Seen.Value = []watchers.Session{terminal("pts/9", "", -9000), terminal("pts/0", "app", 0.1), terminal("pts/1", "app", 1.1), terminal("pts/2", "app", 600)}

	var users []string
	for _, session := range hold.Decide(f).Sessions {
		users = append(users, session.KubernetesUser)
	}
	assert.Equal(t, []string{"long-ago", "first", "second", ""}, users)
}

func TestAMangledRecordReadsAsNone(t *testing.T) {
	pod := podWith(text{hold.AnnotationVisits: `[{"user": "x"}, 7]`, hold.AnnotationReport: "{"})
	assert.Empty(t, hold.Visits(pod))
	assert.Nil(t, hold.ReadReport(pod))
}

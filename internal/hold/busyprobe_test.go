package hold_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

func optionsOf(annotations text) hold.Options {
	return hold.OptionsFor(podWith(annotations), hold.Membership{}, settings.Default())
}

func TestAPresetMayTakeAPortAndABasePath(t *testing.T) {
	for value, want := range map[string]hold.Endpoint{
		"jupyter":                    {Port: 8888, Path: "/"},
		"Jupyter\t\n":                {Port: 8888, Path: "/"},
		"jupyter:8889":               {Port: 8889, Path: "/"},
		"jupyter/user/ann/":          {Port: 8888, Path: "/user/ann/"},
		"jupyter?token=a/b":          {Port: 8888, Path: "/?token=a/b"},
		"jupyter:1/lab?token=x":      {Port: 1, Path: "/lab?token=x"},
		"code-server":                {Port: 8080, Path: "/"},
		"jupyterlab":                 {},
		"jupyter:":                   {},
		"jupyter:80@example.com/":    {},
		"jupyter:0?token=secret-one": {},
	} {
		o := optionsOf(text{hold.AnnotationBusyProbe: value})
		assert.Equal(t, want, o.BusyProbe.Endpoint, value)
		assert.Equal(t, want.Port == 0, len(o.Problems) == 1, value)
		assert.NotContains(t, strings.Join(o.Problems, ""), "secret-one")
	}
}

func TestBusyWhen(t *testing.T) {
	for name, c := range map[string]struct {
		probe, when, problem string
		broken               bool
	}{
		"good":          {probe: "80/a", when: "status == 200"},
		"bad":           {probe: "80/a", when: "status = 200", problem: "line 1, column 8", broken: true},
		"too long":      {probe: "80/a", when: strings.Repeat(" ", 600), problem: "at most 512 bytes", broken: true},
		"with a preset": {probe: "jupyter", when: "true", problem: "takes no expression"},
		"with no probe": {when: "true", problem: "it needs holdfast.dev/busy-probe"},
	} {
		annotations := text{hold.AnnotationBusyWhen: c.when}
		if c.probe != "" {
			annotations[hold.AnnotationBusyProbe] = c.probe
		}
		o := optionsOf(annotations)
		assert.Equal(t, c.problem == "", o.BusyProbe.When != nil, name)
		assert.Equal(t, c.broken, o.BusyProbe.Broken != nil, name)
		assert.Contains(t, strings.Join(o.Problems, ""), c.problem, name)
	}
}

func TestBadWorkNotifyAndHoldUntilAreReported(t *testing.T) {
	o := optionsOf(text{hold.AnnotationWork: "terminal,gpu", hold.AnnotationNotify: "http://example.com/", hold.AnnotationHoldUntil: "2030-01-01 12:00"})
	assert.Len(t, o.Problems, 3)
	assert.Equal(t, settings.Default().Holds.Work, o.Work)
	assert.Zero(t, o.Notify)
	assert.Zero(t, o.Manual.Until)
}

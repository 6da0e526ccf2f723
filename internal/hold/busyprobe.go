package hold

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"k8s.io/utils/lru"

	"github.com/holdfast-operator/holdfast/internal/text/expression"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// The presets of AnnotationBusyProbe.
const (
	PresetJupyter    = "jupyter"
	PresetCodeServer = "code-server"
)

const (
	maxEndpointPath = 256
	// maxBusyCost is in CEL's units, about one for each step. A tenant's expression runs at every poll.
	maxBusyCost = 20_000
)

var presetPorts = map[string]int{PresetJupyter: 8888, PresetCodeServer: 8080}

// Endpoint is a port and path on a pod. The zero value is none.
type Endpoint struct {
	Port int
	// Path is escaped, and includes its query.
	Path string
}

// BusyProbe says how to ask a pod's application whether it is in use.
type BusyProbe struct {
	// With a Preset, the Endpoint's path is the application's base path.
	Endpoint
	Preset string
	// When replaces the usual {"busy": true}.
	When *expression.Expression
	// Broken is set if AnnotationBusyWhen cannot be used. The pod is then unknown, not idle.
	Broken error
}

// parseEndpoint reads "8888/busy".
func parseEndpoint(text string) (Endpoint, bool) {
	portText, path, _ := strings.Cut(strings.TrimSpace(text), "/")
	port, ok := parsePort(portText)
	target, err := url.ParseRequestURI("/" + path)
	if !ok || err != nil || len(path) > maxEndpointPath || !plaintext.VisibleASCII(path) || strings.Contains(path, "#") {
		return Endpoint{}, false
	}
	return Endpoint{Port: port, Path: target.RequestURI()}, true
}

// parseBusyProbe reads an endpoint, or a preset such as "jupyter", "jupyter/base" or "jupyter:8889/base".
func parseBusyProbe(text string) (BusyProbe, bool) {
	text = strings.TrimSpace(text)
	end := strings.IndexAny(text+"/", ":/?")
	preset, rest := strings.ToLower(text[:end]), text[end:]
	if port, found := presetPorts[preset]; !found {
		preset = ""
	} else if explicit, hasPort := strings.CutPrefix(rest, ":"); hasPort {
		text = explicit
	} else {
		text = fmt.Sprint(port, rest)
	}
	if before, query, found := strings.Cut(text, "?"); found && !strings.Contains(before, "/") {
		text = before + "/?" + query
	}
	endpoint, ok := parseEndpoint(text)
	return BusyProbe{Endpoint: endpoint, Preset: preset}, ok
}

func (r *optionReader) readBusyProbe() {
	key, value, found := r.annotation(AnnotationBusyProbe)
	if probe, ok := parseBusyProbe(value); ok {
		r.BusyProbe = probe
	} else if found {
		r.problem(key, value, "use a port and a path on this pod, such as 8888/busy, or a preset, such as jupyter or code-server:8443/base")
	}

	problems := len(r.Problems)
	key, value, hasWhen := r.annotation(AnnotationBusyWhen)
	switch {
	case !hasWhen:
	case r.BusyProbe.Port == 0:
		if !found {
			r.problem(key, value, "it needs "+AnnotationBusyProbe+" to name a port and a path")
		}
		return
	case r.BusyProbe.Preset != "":
		r.problem(key, value, "the preset "+r.BusyProbe.Preset+" takes no expression, so it is ignored")
		return
	default:
		var err error
		if r.BusyProbe.When, err = compileBusyWhen(value); err != nil {
			r.problem(key, value, err.Error())
		}
	}
	if len(r.Problems) > problems {
		r.BusyProbe.Broken = errors.New(r.Problems[problems])
	}
}

// expressions has the result of compiling each recent AnnotationBusyWhen, which is read at every poll.
var expressions = lru.New(1024)

type compiled struct {
	expression *expression.Expression
	err        error
}

func compileBusyWhen(text string) (*expression.Expression, error) {
	if known, found := expressions.Get(text); found {
		return known.(compiled).expression, known.(compiled).err
	}
	e, err := expression.CompileBool(text, maxBusyCost)
	expressions.Add(text, compiled{e, err})
	return e, err
}

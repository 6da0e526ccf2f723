// Package work reads the list that says what counts as work, such as "terminal,cpu,port:8888". The operator,
// the trackers and the agent share it.
package work

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The kinds of work. Port is followed by a colon and a number.
const (
	Terminal    = "terminal"
	Exec        = "exec"
	SSH         = "ssh"
	PortForward = "port-forward"
	CPU         = "cpu"
	Port        = "port"
)

const (
	// Default leaves out the kinds that an ordinary server would show all the time.
	Default List = "terminal,exec,ssh,port-forward"
	// None leaves a pod to its busy probe and held commands.
	None List = "none"
	// MaxPorts is the most ports in a list.
	MaxPorts = 8
	// Allowed describes a list, for messages.
	Allowed = "a list of terminal, exec, ssh, port-forward, cpu and port:NUMBER, or none"
)

var plainKinds = []string{Terminal, Exec, SSH, PortForward, CPU}

// List is a checked list, with commas between its items. It is a string so that what holds it stays comparable.
type List string

// Parse takes items in either case, with commas or spaces between them.
func Parse(text string) (List, error) {
	items := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return "", errors.New("it is empty")
	}
	if slices.Equal(items, []string{string(None)}) {
		return None, nil
	}
	var kept []string
	for _, item := range items {
		if port, ok := portOf(item); ok {
			item = Port + ":" + strconv.Itoa(port)
		} else if !slices.Contains(plainKinds, item) {
			return "", fmt.Errorf("%.32q is no kind of work", item)
		}
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	list := List(strings.Join(kept, ","))
	if len(list.Ports()) > MaxPorts {
		return "", fmt.Errorf("it has more than %d ports", MaxPorts)
	}
	return list, nil
}

// Known is like Parse, but passes over the kinds that a later version may have added.
func Known(text string) (List, error) {
	var known []string
	for item := range strings.SplitSeq(text, ",") {
		if strings.HasPrefix(item, Port+":") || slices.Contains(plainKinds, item) {
			known = append(known, item)
		}
	}
	if len(known) == 0 {
		return None, nil
	}
	return Parse(strings.Join(known, ","))
}

// Without returns l without a kind other than Port.
func (l List) Without(kind string) List {
	items := slices.DeleteFunc(strings.Split(string(l), ","), func(item string) bool { return item == kind })
	if len(items) == 0 {
		return None
	}
	return List(strings.Join(items, ","))
}

// Has reports whether l has a kind other than Port.
func (l List) Has(kind string) bool {
	for item := range strings.SplitSeq(string(l), ",") {
		if item == kind {
			return true
		}
	}
	return false
}

// Ports returns the ports whose connections count.
func (l List) Ports() (ports []int) {
	for item := range strings.SplitSeq(string(l), ",") {
		if port, ok := portOf(item); ok {
			ports = append(ports, port)
		}
	}
	return ports
}

func portOf(item string) (int, bool) {
	number, found := strings.CutPrefix(item, Port+":")
	if !found {
		return 0, false
	}
	port, err := strconv.ParseUint(number, 10, 16)
	return int(port), err == nil && port > 0
}

package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

const (
	// maxChecks leaves room, among a Machine's 48 conditions, for the agent's own and the operator's.
	maxChecks    = 32
	maxThreshold = 1000
)

// Config is the agent's settings. Start from DefaultConfig or LoadConfig.
type Config struct {
	// IdleTimeout is how long a session holds the machine after its last use.
	IdleTimeout time.Duration
	// Work says what holds the machine, besides held commands.
	Work work.List
	// PollInterval is the longest that the agent goes without looking whether the Machine is terminating.
	PollInterval time.Duration
	Checks       []Check
	Drain        Drain
}

// Check is one condition. Exactly one of HTTP, TCP and Command is set.
type Check struct {
	Name string
	// Notice, if set, is the kind of termination notice that the check stands for. HTTP is then a metadata server.
	Notice                             string
	HTTP, TCP                          string
	Command                            []string
	Interval, Timeout                  time.Duration
	SuccessThreshold, FailureThreshold int
}

// Drain is what to run before the machine is terminated. The zero value runs nothing.
type Drain struct {
	Command []string
	Timeout time.Duration
}

// DefaultConfig has no checks and no drain command.
func DefaultConfig() Config {
	return Config{IdleTimeout: time.Hour, Work: work.Terminal + "," + work.SSH, PollInterval: 2 * time.Second}
}

// LoadConfig reads a YAML file strictly. An error gives the file, line and key.
func LoadConfig(path string) (Config, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return Config{}, err
	}
	config, err := parseConfig(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parseConfig(data []byte) (Config, error) {
	c := DefaultConfig()
	err := yamlfile.Read(data, yamlfile.Fields{
		"idleTimeout":  yamlfile.Duration(&c.IdleTimeout, time.Second),
		"pollInterval": yamlfile.Duration(&c.PollInterval, 100*time.Millisecond),
		"work":         c.readWork,
		"drain":        c.Drain.read,
		"checks":       yamlfile.List(c.addCheck),
	}.Read)
	return c, err
}

// readWork takes a YAML list, or the items with commas between them as in a pod's annotation.
func (c *Config) readWork(v yamlfile.Value) error {
	if v.Empty() {
		return nil
	}
	items := make([]string, 1)
	read := yamlfile.Text(&items[0], nil)
	if v.IsList() {
		items, read = nil, yamlfile.Words(&items, nil)
	}
	if err := read(v); err != nil {
		return err
	}
	list, err := work.Parse(strings.Join(items, ","))
	if err != nil || list.Has(work.Exec) || list.Has(work.PortForward) {
		return v.Errorf("%.70q will not do: write none, or a list of terminal, ssh, cpu and up to %d of port:NUMBER", strings.Join(items, ","), work.MaxPorts)
	}
	c.Work = list
	return nil
}

func (d *Drain) read(v yamlfile.Value) error {
	if v.Empty() {
		return nil
	}
	d.Timeout = 5 * time.Minute
	err := yamlfile.Fields{"command": command(&d.Command), "timeout": yamlfile.Duration(&d.Timeout, 100*time.Millisecond)}.Read(v)
	if err == nil && d.Command == nil {
		return v.Errorf("command is missing")
	}
	return err
}

func command(into *[]string) yamlfile.Reader {
	return func(v yamlfile.Value) error {
		if v.IsList() {
			if err := yamlfile.Words(into, nil)(v); err != nil {
				return err
			}
		}
		if len(*into) == 0 || (*into)[0] == "" {
			return v.Errorf(`must be a list of a program and its arguments, such as [sh, -c, "test -e /run/ready"]`)
		}
		return nil
	}
}

func (c *Config) addCheck(v yamlfile.Value) error {
	check := Check{Timeout: 5 * time.Second}
	fields := yamlfile.Fields{
		"name":             yamlfile.Text(&check.Name, c.checkName),
		"notice":           yamlfile.Text(&check.Notice, checkNoticeKind),
		"http":             yamlfile.Text(&check.HTTP, checkURL),
		"tcp":              yamlfile.Text(&check.TCP, checkAddress),
		"command":          command(&check.Command),
		"interval":         yamlfile.Duration(&check.Interval, 100*time.Millisecond),
		"timeout":          yamlfile.Duration(&check.Timeout, 10*time.Millisecond),
		"successThreshold": yamlfile.Count(&check.SuccessThreshold, maxThreshold),
		"failureThreshold": yamlfile.Count(&check.FailureThreshold, maxThreshold),
	}
	if err := fields.Read(v); err != nil {
		return err
	}
	switch fault := noticeFault(check); {
	case check.Name == "":
		return v.Errorf("name is missing")
	case fault != "":
		return v.Errorf("a notice of the kind %s %s", check.Notice, fault)
	case min(len(check.HTTP), 1)+min(len(check.TCP), 1)+min(len(check.Command), 1) != 1:
		return v.Errorf("give exactly one of http, tcp and command")
	case len(c.Checks) == maxChecks:
		return v.Errorf("at most %d checks are allowed", maxChecks)
	}
	if check.Notice != "" {
		check.Interval = cmp.Or(check.Interval, noticeInterval)
	}
	check.Interval = cmp.Or(check.Interval, 10*time.Second)
	check.SuccessThreshold, check.FailureThreshold = cmp.Or(check.SuccessThreshold, 1), cmp.Or(check.FailureThreshold, 3)
	c.Checks = append(c.Checks, check)
	return nil
}

func checkNoticeKind(kind string) error {
	kinds := append(slices.Collect(maps.Keys(metadataNotices)), noticeCommand)
	if slices.Sort(kinds); !slices.Contains(kinds, kind) {
		return errors.New("must be one of " + strings.Join(kinds, ", "))
	}
	return nil
}

// noticeFault says what is wrong with the keys that were given for a notice, or is empty.
func noticeFault(check Check) string {
	server, err := url.Parse(check.HTTP)
	bareServer := err == nil && server.Host != "" && server.RequestURI() == "/" && server.Fragment == ""
	switch {
	case check.Notice == "":
	case check.SuccessThreshold+check.FailureThreshold > 0:
		return "has no thresholds: its first positive answer counts"
	case check.Notice == noticeCommand && check.Command == nil:
		return "needs command"
	case check.Notice != noticeCommand && !bareServer:
		return "needs http, with the metadata server's address and no path"
	}
	return ""
}

var (
	conditionType = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)
	reservedNames = slices.Concat(agentapi.AgentConditions, agentapi.OperatorConditions)
)

// checkName ignores case, as `kubectl wait --for=condition` does.
func (c *Config) checkName(name string) error {
	switch {
	case !conditionType.MatchString(name):
		return fmt.Errorf("%.70q cannot name a condition: write up to 63 letters and digits, such as ProxyReady", name)
	case slices.ContainsFunc(reservedNames, func(r string) bool { return strings.EqualFold(r, name) }):
		return fmt.Errorf("%s is reserved for holdfast's own condition: choose another name", name)
	case slices.ContainsFunc(c.Checks, func(other Check) bool { return strings.EqualFold(other.Name, name) }):
		return fmt.Errorf("another check is named %s", name)
	}
	return nil
}

func checkURL(address string) error {
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("must be a URL such as http://127.0.0.1:8080/healthz")
	}
	return nil
}

func checkAddress(address string) error {
	host, port, _ := net.SplitHostPort(address)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
		return errors.New("must be a host and port such as 127.0.0.1:5432")
	}
	return nil
}

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-operator/holdfast/internal/agentapi"
)

// maxChecks leaves room, among a Machine's 48 conditions, for the agent's own and the operator's.
const maxChecks = 32

// Config is the agent's settings. Start from DefaultConfig or LoadConfig.
type Config struct {
	// IdleTimeout is how long a terminal holds the machine after its last use.
	IdleTimeout time.Duration
	// PollInterval is the longest that the agent goes without looking whether the Machine is terminating.
	PollInterval time.Duration
	Checks       []Check
	Drain        Drain
}

// Check is one condition. Exactly one of HTTP, TCP and Command is set.
type Check struct {
	Name                               string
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
func DefaultConfig() Config { return Config{IdleTimeout: time.Hour, PollInterval: 2 * time.Second} }

// LoadConfig reads a YAML file strictly. An error gives the file, line and key.
func LoadConfig(path string) (Config, error) {
	data, err := readFile(path)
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
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return c, errors.New("the file must hold one YAML document")
	}
	err := value{Node: document.Content[0]}.mapping(fields{
		"idleTimeout":  duration(&c.IdleTimeout, time.Second),
		"pollInterval": duration(&c.PollInterval, 100*time.Millisecond),
		"drain":        c.Drain.read,
		"checks":       func(v value) error { return v.list(c.addCheck) },
	})
	return c, err
}

func (d *Drain) read(v value) error {
	if v.empty() {
		return nil
	}
	d.Timeout = 5 * time.Minute
	err := v.mapping(fields{"command": command(&d.Command), "timeout": duration(&d.Timeout, 100*time.Millisecond)})
	if err == nil && d.Command == nil {
		return v.errorf("command is missing")
	}
	return err
}

func (c *Config) addCheck(v value) error {
	check := Check{Interval: 10 * time.Second, Timeout: 5 * time.Second, SuccessThreshold: 1, FailureThreshold: 3}
	if err := v.mapping(fields{
		"name":             text(&check.Name, c.checkName),
		"http":             text(&check.HTTP, checkURL),
		"tcp":              text(&check.TCP, checkAddress),
		"command":          command(&check.Command),
		"interval":         duration(&check.Interval, 100*time.Millisecond),
		"timeout":          duration(&check.Timeout, 10*time.Millisecond),
		"successThreshold": count(&check.SuccessThreshold),
		"failureThreshold": count(&check.FailureThreshold),
	}); err != nil {
		return err
	}
	switch {
	case check.Name == "":
		return v.errorf("name is missing")
	case min(len(check.HTTP), 1)+min(len(check.TCP), 1)+min(len(check.Command), 1) != 1:
		return v.errorf("give exactly one of http, tcp and command")
	case len(c.Checks) == maxChecks:
		return v.errorf("at most %d checks are allowed", maxChecks)
	}
	c.Checks = append(c.Checks, check)
	return nil
}

var (
	conditionType = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$`)
	reservedNames = append([]string{agentapi.ConditionAgentReady, agentapi.ConditionHeld, agentapi.ConditionAgentDrained}, agentapi.OperatorConditions...)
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

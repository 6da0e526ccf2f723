package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// hiddenFlags are kubectl's connection flags, which the commands accept but leave out of their help.
var hiddenFlags = []string{
	"as-uid", "as-group", "certificate-authority", "client-certificate", "client-key", "cluster", "disable-compression",
	"insecure-skip-tls-verify", "password", "proxy-url", "server", "tls-server-name", "token", "user", "username",
}

var (
	cobraCommands = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	cobraCommand  = regexp.MustCompile(`(?m)^  (\S+)`)
	// Both kinds of flag capture the short name, the name, the type and the usage.
	cobraFlag    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )--([\w-]+)( \S+)?  +(.*)$`)
	standardFlag = regexp.MustCompile(`(?m)^  ()-([\w-]+)( \S+)?(?:\n    )?\t(.*)$`)
	defaultValue = regexp.MustCompile(`\(default ("[^"]*"|\[.*\]|true|-?\d\S*)\)$`)
)

func (s Surface) addPrograms(ctx context.Context, root, bin string) error {
	if _, err := goCommand(ctx, root, "build", "-buildvcs=false", "-o", bin+"/", "./cmd/..."); err != nil {
		return err
	}
	// The names come from the checkout, since bin may still hold a program that has been removed.
	mains, err := goCommand(ctx, root, "list", "-find", "-f", `{{if eq .Name "main"}}{{.ImportPath}}{{end}}`, "./cmd/...")
	if err != nil {
		return err
	}
	p := programs(bin)
	for _, path := range strings.Fields(string(mains)) {
		if err := s.addCommand(ctx, p, []string{filepath.Base(path)}); err != nil {
			return err
		}
	}
	defaults, err := p.run(ctx, "holdfast", "config", "check", os.DevNull)
	if err != nil {
		return err
	}
	return s.addSettings(defaults)
}

// programs is the folder of the built programs.
type programs string

func (p programs) run(ctx context.Context, words ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(string(p), words[0]), words[1:]...)
	// Without this, tests that run in a pod would see that pod's namespace as a default.
	cmd.Env = []string{"KUBECONFIG=" + os.DevNull}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(words, " "), err, out)
	}
	return string(out), err
}

func (s Surface) addCommand(ctx context.Context, p programs, words []string) error {
	help, err := p.run(ctx, slices.Concat(words, []string{"--help"})...)
	if err != nil {
		return err
	}
	command := strings.Join(words, " ")
	subcommands := s.addHelp(command, help)
	if s.has("flag " + command + " --kubeconfig") {
		probe := slices.Clone(words)
		for _, name := range hiddenFlags {
			probe = append(probe, "--"+name+"=true")
		}
		if _, err := p.run(ctx, append(probe, "--help")...); err == nil {
			s["flag "+command+" with kubectl's hidden connection flags"] = ""
		}
	}
	for _, name := range subcommands {
		if err := s.addCommand(ctx, p, slices.Concat(words, []string{name})); err != nil {
			return err
		}
	}
	return nil
}

// addHelp reads the help that cobra or the standard flag package prints, and returns the subcommands that it names.
func (s Surface) addHelp(command, help string) (subcommands []string) {
	s["command "+command] = ""
	for _, flag := range slices.Concat(cobraFlag.FindAllStringSubmatch(help, -1), standardFlag.FindAllStringSubmatch(help, -1)) {
		short, item, value := flag[1], "flag "+command+" --"+flag[2], strings.TrimSpace(flag[3])
		if value == "" {
			value = "bool"
		}
		s[item] = strings.TrimSpace(value + " " + defaultValue.FindString(flag[4]))
		if short != "" {
			s["flag "+command+" "+short] = "--" + flag[2]
		}
	}

	// A program that does not use cobra lists its subcommands in its lines of usage.
	name := regexp.MustCompile(`(?m)^  ` + regexp.QuoteMeta(command) + ` ([a-z][\w-]*)`)
	if section := cobraCommands.FindStringSubmatch(help); section != nil {
		name, help = cobraCommand, section[1]
	} else if cobraFlag.MatchString(help) {
		return nil
	}
	for _, match := range name.FindAllStringSubmatch(help, -1) {
		subcommands = append(subcommands, match[1])
	}
	return subcommands
}

// addSettings adds each key of a settings file, with its value.
func (s Surface) addSettings(file string) error {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(file), &document); err != nil {
		return fmt.Errorf("the default settings: %w", err)
	}
	var walk func(path string, node *yaml.Node)
	walk = func(path string, node *yaml.Node) {
		if node.Kind != yaml.MappingNode {
			s["setting "+path] = node.ShortTag()[len("!!"):] + " (default " + plain(node) + ")"
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			walk(strings.TrimPrefix(path+"."+pair[0].Value, "."), pair[1])
		}
	}
	for _, node := range document.Content {
		walk("", node)
	}
	return nil
}

// plain returns a YAML value on one line.
func plain(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		return fmt.Sprintf("%q", node.Value)
	}
	var parts []string
	for _, part := range node.Content {
		parts = append(parts, plain(part))
	}
	return "[" + strings.Join(parts, " ") + "]"
}

package release

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

const (
	// separator stands between an item and its value in a file.
	separator = " => "
	// requires joins an object of a schema to the name of a field that it must have.
	requires = " requires "
)

// Surface maps each item that users can depend on to its value, which may be empty.
type Surface map[string]string

// Extract reads the surface of the checkout in root. It builds the programs into bin.
func Extract(ctx context.Context, root, bin string) (Surface, error) {
	s := Surface{}
	if err := s.addPrograms(ctx, root, bin); err != nil {
		return nil, err
	}
	m, err := loadModule(ctx, root, append([]string{"cmd/..."}, Public...))
	if err != nil {
		return nil, err
	}
	return s, errors.Join(s.addGoAPI(m), s.addMetricsAndKeys(m), s.addCRDs(root), s.addChart(root))
}

// Breaks describes, one item each, how s would break a user of released.
func (s Surface) Breaks(released Surface) []string {
	var breaks []string
	for item, was := range released {
		switch now, found := s[item]; {
		case !found && !strings.Contains(item, requires):
			breaks = append(breaks, item+" is gone")
		case found && now != was:
			breaks = append(breaks, fmt.Sprintf("%s changed from %q to %q", item, was, now))
		}
	}
	// A new object may require what it likes, since nobody has written one yet.
	for item := range s {
		object, _, isRequirement := strings.Cut(item, requires)
		if isRequirement && released.has(object) && !released.has(item) {
			breaks = append(breaks, item+", which the release did not")
		}
	}
	slices.Sort(breaks)
	return breaks
}

func (s Surface) has(item string) bool {
	_, found := s[item]
	return found
}

// String returns the text that Read reads: one item a line, in order.
func (s Surface) String() string {
	var text strings.Builder
	for _, item := range slices.Sorted(maps.Keys(s)) {
		text.WriteString(strings.TrimSuffix(item+separator+s[item], separator) + "\n")
	}
	return text.String()
}

// Read reads a recorded surface.
func Read(path string) (Surface, error) {
	text, err := os.ReadFile(path)
	s := Surface{}
	for line := range strings.Lines(string(text)) {
		item, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), separator)
		s[item] = value
	}
	return s, err
}

// goCommand runs the go command in root, with the flags of `make build` so that it shares that build's cache.
func goCommand(ctx context.Context, root string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), "CGO_ENABLED=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w: %s", args[0], err, &stderr)
	}
	return out, nil
}

package apiclient

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
)

// Commands writes command lines for the user to run next, quoted for a POSIX shell.
type Commands struct {
	// program is how holdfast was started. target is the flags that chose the cluster and the user,
	// and install is the one that kubectl does not have.
	program, target, install []string
}

// commandsLike repeats cmd's flags, so that a suggested drain or deletion cannot go to another
// cluster. Those that hold a secret are left out.
func commandsLike(cmd *cobra.Command) Commands {
	given := func(names ...string) (args []string) {
		for _, name := range names {
			flag := cmd.Flag(name)
			if !flag.Changed {
				continue
			}
			values := []string{flag.Value.String()}
			if list, ok := flag.Value.(interface{ GetSlice() []string }); ok {
				values = list.GetSlice()
			}
			for _, value := range values {
				args = append(args, "--"+name, value)
			}
		}
		return args
	}
	return Commands{
		program: strings.Fields(cmd.Root().DisplayName()),
		target: given("kubeconfig", "context", "cluster", "server", "tls-server-name", "certificate-authority",
			"user", "client-certificate", "client-key", "as", "as-uid", "as-group"),
		install: given("operator-namespace"),
	}
}

// Commands writes command lines that act on the same cluster, as the same user.
func (c *Client) Commands() Commands { return c.commands }

// Holdfast returns a holdfast command line.
func (c Commands) Holdfast(args ...string) string {
	return output.Command(slices.Concat(c.program, args, c.target, c.install)...)
}

// Kubectl returns a kubectl command line.
func (c Commands) Kubectl(args ...string) string {
	return output.Command(slices.Concat([]string{"kubectl"}, args, c.target)...)
}

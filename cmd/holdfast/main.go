// Command holdfast is the operator (`holdfast run`) and its command line.
// Installed as kubectl-holdfast, it is a kubectl plugin.
package main

import (
	"os"

	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/holdfast-operator/holdfast/internal/cli"
)

func main() {
	if err := cli.New(os.Args[0]).ExecuteContext(signals.SetupSignalHandler()); err != nil {
		os.Exit(cli.ExitCode(err))
	}
}

// Command holdfast is the operator (`holdfast run`) and its command line.
// Installed as kubectl-holdfast, it is a kubectl plugin.
package main

import (
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/holdfast-operator/holdfast/internal/cli"
)

func main() {
	// client-go's log would repeat, unsanitised, the errors that commands report. `holdfast run` sets its own.
	klog.SetLogger(logr.Discard())
	if err := cli.New(os.Args[0]).ExecuteContext(signals.SetupSignalHandler()); err != nil {
		os.Exit(cli.ExitCode(err))
	}
}

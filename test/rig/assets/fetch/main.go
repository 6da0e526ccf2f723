// Command fetch makes the test control plane's programs available and prints
// their folder, which suits KUBEBUILDER_ASSETS. Progress goes to stderr. An
// argument, such as 1.30.3, chooses the release of Kubernetes.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/holdfast-operator/holdfast/test/rig/assets"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	dir, err := fetch(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}

func fetch(ctx context.Context, args []string) (string, error) {
	if len(args) == 0 {
		return assets.Ensure(ctx, os.Stderr)
	}
	return assets.EnsureVersion(ctx, args[0], os.Stderr)
}

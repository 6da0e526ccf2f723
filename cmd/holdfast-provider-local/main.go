// Command holdfast-provider-local is a machine provider whose instances are processes on this host.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/holdfast-operator/holdfast/internal/provider/local"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/provider/serve"
)

func init() { local.LaunchIfAsked() }

func main() {
	var options local.Options
	flags := flag.NewFlagSet("holdfast-provider-local", flag.ContinueOnError)
	flags.StringVar(&options.Dir, "dir", "", "`folder` that holds the instances (required)")
	flags.StringVar(&options.AgentConfig, "agent-config", "", "`file` that every agent gets as its --config")
	flags.IntVar(&options.MaxInstances, "max-instances", 100, "most instances that may run at once")
	os.Exit(serve.Main(flags, os.Args[1:], func(ctx context.Context, log *slog.Logger) (providerapi.Provider, error) {
		if err := complete(&options); err != nil {
			return nil, err
		}
		return local.Open(ctx, options, log)
	}))
}

// complete finds the agent and makes the paths absolute, since each agent runs in its own folder.
func complete(options *local.Options) (err error) {
	switch {
	case options.Dir == "":
		return errors.New("--dir is required")
	case options.MaxInstances < 1:
		return errors.New("--max-instances must be at least 1")
	}
	if options.Agent, err = exec.LookPath("holdfast-agent"); err != nil {
		return fmt.Errorf("put holdfast-agent on PATH: %w", err)
	}
	if options.AgentConfig != "" {
		if _, err := os.ReadFile(options.AgentConfig); err != nil {
			return fmt.Errorf("--agent-config: %w", err)
		}
	}
	for _, path := range []*string{&options.Dir, &options.Agent, &options.AgentConfig} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	return nil
}

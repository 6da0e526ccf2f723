//go:build !race

// Command holdfast-provider-ec2 is a machine provider for Amazon EC2.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/holdfast-operator/holdfast/internal/provider/ec2"
	"github.com/holdfast-operator/holdfast/internal/provider/ec2/sdk"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/provider/serve"
)

func main() {
	flags := flag.NewFlagSet("holdfast-provider-ec2", flag.ContinueOnError)
	config := flags.String("config", "", "`file` that says what may be launched (required)")
	region := flags.String("region", "", "AWS `region` (default: AWS_REGION or the profile's)")
	settle := flags.Duration("settle", 15*time.Second, "how long calls wait after a start, for EC2 to show earlier launches")
	os.Exit(serve.Main(flags, os.Args[1:], func(ctx context.Context, log *slog.Logger) (providerapi.Provider, error) {
		if *config == "" {
			return nil, errors.New("--config is required")
		}
		content, err := os.ReadFile(*config)
		if err != nil {
			return nil, err
		}
		policy, err := ec2.ParsePolicy(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", *config, err)
		}
		cloud, err := sdk.New(ctx, *region, log)
		if err != nil {
			return nil, err
		}
		return ec2.New(cloud, policy, *settle, log), nil
	}))
}

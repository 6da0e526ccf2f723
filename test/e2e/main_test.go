//go:build e2e

// Package e2e tests the image and manifests on a cluster with a real kubelet. Run it with `make e2e`.
//
// Each test works in a sandbox, which is a namespace of its own. The tests know only holdfast's
// public names and import none of its code.
package e2e

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"
)

// target is the cluster under test. TestMain sets it.
var target *cluster

// setUp prepares the cluster for the tests. The build tag vm replaces it.
var setUp = (*cluster).install

func TestMain(m *testing.M) {
	os.Exit(run(m))
}

func run(m *testing.M) int {
	var err error
	if target, err = connect(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 2
	}

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	code := 1
	if err := setUp(target, ctx); err != nil {
		fmt.Fprintln(os.Stderr, "installing holdfast:", err)
	} else if code = m.Run(); code == 0 {
		if err := target.checkOperator(); err != nil {
			fmt.Fprintln(os.Stderr, "FAIL:", err)
			code = 1
		}
	}
	if code != 0 {
		fmt.Fprint(os.Stderr, target.describeOperator())
	}
	return code
}

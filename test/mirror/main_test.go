// Package mirror tests StateMirrors with the operator binary, under its own RBAC, between two real API
// servers. Parallel tests share one operator and one namespace at the destination; a test that stops
// the operator is not parallel.
package mirror

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-operator/holdfast/internal/snapshot"
	"github.com/holdfast-operator/holdfast/test/controlplane"
	"github.com/holdfast-operator/holdfast/test/operatorproc"
)

const (
	backups = "backups"
	// quick leaves the deadlines long, so that a loaded machine does not look like an outage.
	quick = "watchers: {remote: {interval: 1s, timeout: 60s, concurrency: 32}}\nmirrors: {debounce: 300ms, maxDelay: 1h}\n"
)

var (
	source, destination *controlplane.ControlPlane
	operator            *operatorproc.Operator
	// stored is an admin at the destination, and token has only the Role of config/destination there.
	stored client.Client
	token  string
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	log.SetLogger(logr.Discard())
	// These tests mostly wait, so more of them fit than there are cores.
	if err := flag.Set("test.parallel", "24"); err != nil {
		return err
	}
	ctx := context.Background()
	var starting errgroup.Group
	starting.Go(func() error { return startSource(ctx) })
	starting.Go(func() error { return startDestination(ctx) })
	err = starting.Wait()
	for _, cluster := range []*controlplane.ControlPlane{source, destination} {
		if cluster != nil {
			defer func() { _ = cluster.Stop() }()
		}
	}
	if err == nil {
		m.Run()
	}
	if operator != nil {
		err = errors.Join(err, operator.Stop())
	}
	return err
}

func startSource(ctx context.Context) (err error) {
	if source, err = controlplane.Start(ctx, controlplane.Options{NoControllerManager: true}); err != nil {
		return err
	}
	if err := source.Apply(ctx, networks); err != nil {
		return err
	}
	operator, err = operatorproc.Start(ctx, source, operatorproc.Options{Settings: quick})
	return err
}

func startDestination(ctx context.Context) (err error) {
	if destination, err = controlplane.Start(ctx, controlplane.Options{NoControllerManager: true}); err != nil {
		return err
	}
	for _, command := range []string{
		"create namespace " + backups,
		"apply --server-side -n " + backups + " -k ../../config/destination",
		"wait --for=condition=Established crd --all",
	} {
		if _, err := destination.Kubectl(ctx, strings.Fields(command)...); err != nil {
			return err
		}
	}
	file, err := destination.ServiceAccountKubeconfig(ctx, backups, "holdfast-mirror")
	var config *rest.Config
	if err == nil {
		config, err = clientcmd.BuildConfigFromFlags("", file)
	}
	if err != nil {
		return err
	}
	token = config.BearerToken
	stored, _, err = snapshot.Connect(destination.Config)
	return err
}

// whileOperatorIsDown kills the shared operator, calls do, and starts another.
func whileOperatorIsDown(t *testing.T, do func()) {
	t.Helper()
	operator.Kill()
	defer func() {
		started, err := operatorproc.Start(context.Background(), source, operatorproc.Options{Settings: quick})
		require.NoError(t, err)
		operator = started
	}()
	do()
}

var networks = crd("Network") + grant("networks", `
  - {apiGroups: [example.com], resources: [networks], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch]}`)

func crd(kind string) string {
	return fmt.Sprintf(`
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, kind, strings.ToLower(kind)+"s")
}

// grant binds the rules directly, since no controller manager runs to aggregate them.
func grant(name, rules string) string {
	return fmt.Sprintf(`
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: %[2]s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, namespace: holdfast-system, name: holdfast}]
`, name, rules)
}

package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/test/rig/testspace"
)

// staticSpace is a namespace in the static cluster, where an object stays in whatever state a test gives it.
type staticSpace struct{ *testspace.Space }

func (s staticSpace) make(manifest string) *unstructured.Unstructured {
	s.Helper()
	obj := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "holdfast.dev/v1alpha1"}}
	require.NoError(s, yaml.Unmarshal([]byte(manifest), &obj.Object))
	s.Create(obj)
	return obj
}

func (s staticSpace) report(obj client.Object, status string) {
	s.Helper()
	require.NoError(s, s.API.Status().Patch(s.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"status": {`+status+`}}`))))
}

// conditions takes "Type=Status=Reason" words.
func conditions(words string) string {
	var list []string
	for word := range strings.FieldsSeq(words) {
		parts := strings.Split(word, "=")
		list = append(list, fmt.Sprintf(`{"type": %q, "status": %q, "reason": %q, "message": "%[1]s says so", "lastTransitionTime": "2030-01-01T11:00:00Z"}`, parts[0], parts[1], parts[2]))
	}
	return `"conditions": [` + strings.Join(list, ", ") + `]`
}

// observed is the start of a status that the operator wrote for obj as it is now.
func observed(obj client.Object, words string) string {
	return fmt.Sprintf(`"observedGeneration": %d, %s`, obj.GetGeneration(), conditions(words))
}

// says checks that the output of holdfast has each part.
func (s staticSpace) says(args string, parts ...string) string {
	s.Helper()
	stdout, stderr, status := execute(s.Context(), append(strings.Fields(args), "-n", s.Namespace, "--kubeconfig", static.Kubeconfig)...)
	require.Zero(s, status, stderr)
	// Each suggested command repeats the flag.
	out := strings.ReplaceAll(stdout+stderr, " --kubeconfig "+static.Kubeconfig, "")
	for _, part := range parts {
		assert.Contains(s, out, part, args)
	}
	return out
}

// asReader returns the flag for a user who may only get these resources by name.
func (s staticSpace) asReader(resources string) string {
	s.Kubectl("create", "clusterrole", s.Namespace, "--verb=get", "--resource="+resources)
	s.Kubectl("create", "clusterrolebinding", s.Namespace, "--clusterrole="+s.Namespace, "--user="+s.Namespace)
	s.Eventually("the role", func() bool {
		_, err := s.Cluster.Kubectl(s.Context(), "auth", "can-i", "get", resources, "--as="+s.Namespace)
		return err == nil
	})
	return " --as=" + s.Namespace
}

// Being parallel, it starts after the uninstall tests, which its Machines and Provider would stop.
func TestWhyExplainsStatesThatAnOperatorPassesThrough(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(staticSpace){
		"set": whyASet, "provider": whyAProvider, "mirror": whyAMirror, "machine": whyAMachine, "marked": whyAMarkedObject, "pod": whyAPod,
	} {
		t.Run(name, func(t *testing.T) { test(staticSpace{testspace.New(t, static)}) })
	}
}

func whyASet(s staticSpace) {
	set := s.make(`{kind: MachineSet, metadata: {name: pool}, spec: {replicas: 12, template: {spec: {providerRef: {name: cloud}}}}}`)
	s.says("why machineset/pool", "wants 12 Machines", "has not acted", "holdfast doctor")
	const counts = `, "replicas": 0, "readyReplicas": 0, "updatedReplicas": 0, "terminatingReplicas": 0`
	s.report(set, observed(set, "Ready=False=MachinesNotReady BreakerOpen=True=TooMany")+counts)
	s.says("why machineset/pool", "BreakerOpen says so", "raise maxStale")
	s.report(set, observed(set, "Ready=False=ReplacementsFailing"))
	s.says("why machineset/pool", "mend the template")

	most, err := static.MaxNesting()
	require.NoError(s, err)
	// From Kubernetes 1.33, this Machine's config is too deep for a list to be decoded whole. It is created
	// with that config, because the API server takes quadratic time to apply a merge patch this deep.
	deep := `{"apiVersion": "holdfast.dev/v1alpha1", "kind": "Machine", "metadata": {"name": "unrelated"},
		"spec": {"providerConfig": {"a": ` + strings.Repeat("[", most-3) + strings.Repeat("]", most-3) + `}}}`
	require.NoError(s, static.Clientset.CoreV1().RESTClient().Post().AbsPath("/apis/holdfast.dev/v1alpha1/namespaces", s.Namespace, "machines").
		SetHeader("Content-Type", "application/json").Body([]byte(deep)).Do(s.Context()).Error())
	for i := range 12 {
		s.make(fmt.Sprintf(`{kind: Machine, metadata: {name: m%02d, ownerReferences: [{apiVersion: holdfast.dev/v1alpha1, kind: MachineSet, name: pool, uid: %q, controller: true}]}, spec: {}}`, i, set.GetUID()))
	}
	out := s.says("why machineset/pool", "Machine m00", "Machine m09", "2 more are not ready", "-l holdfast.dev/machine-set=pool")
	assert.NotRegexp(s, "m10|unrelated", out)
	s.says("why machineset/pool -o json"+s.asReader("machinesets"), `"incomplete": true`, "you may not list Machines")
}

func whyAProvider(s staticSpace) {
	p := s.make(`{kind: Provider, metadata: {name: cloud, finalizers: [holdfast.dev/required]}, spec: {url: "https://provider.invalid", tokenSecretRef: {name: x, key: k}}}`)
	s.says("why provider/cloud", "has not acted", "holdfast doctor", "no Machine may use it")
	s.report(p, observed(p, "Ready=True=Listed BreakerOpen=True=TooMany Required=True=InUse")+`, "machines": 1, "instances": 3, "orphans": 2`)
	s.says("why provider/cloud", "1 thing blocks provider/cloud. It has 1 Machine, 3 instances and 2 orphans.", "raise maxOrphans")
	s.Kubectl("delete", "provider/cloud", "--wait=false")
	s.Get("cloud", p)
	s.report(p, observed(p, "Ready=False=Unauthorized Required=True=InUse"))
	s.says("why provider/cloud", "2 things block", "under the key k", "Required says so", "status machines -A")
	s.report(p, observed(p, "Ready=True=Listed Required=True=HasOrphans"))
	assert.NotContains(s, s.says("why provider/cloud", "describe provider/cloud"), "status machines")
}

func whyAMirror(s staticSpace) {
	m := s.make(`{kind: StateMirror, metadata: {name: maps}, spec: {sources: [{apiVersion: v1, kind: ConfigMap, fields: [.data]}], destination: {namespace: backups}}}`)
	s.says("why mirror/maps", "has not acted", "holdfast doctor")
	s.report(m, observed(m, "Ready=False=Behind")+`, "objects": 4, "synced": 1, "skipped": 1, "backlog": 2, "failed": 1, "backlogSince": "2020-01-01T00:00:00Z"`)
	s.says("why mirror/maps", "has copied 1 of 4 objects", "Backlog: 2 objects, the oldest since 2020-01-01T00:00:00Z", "1 skipped", "reason=StateNotMirrored")
	s.says("status mirrors --no-headers -o wide", "Behind", "Ready says so")
	s.report(m, observed(m, "Ready=True=Synced"))
	s.says("why mirror/maps -o json", `"blocked": false`, "holdfast state list maps")
}

func whyAMachine(s staticSpace) {
	m := s.make(`{kind: Machine, metadata: {name: box, finalizers: [holdfast.dev/termination, example.com/theirs]}, spec: {}}`)
	s.report(m, conditions("Ready=True=Healthy Held=True=InUse")+`, "phase": "Running", "nodes": ["gone", "box"]`)
	s.says("why machine/box", "is Running and ready", "someone is working on it: Held says so", "drains and deletes Node gone, box")

	s.make(`{apiVersion: v1, kind: Node, metadata: {name: box, labels: {holdfast.node-restriction.kubernetes.io/machine-uid: abc}}}`)
	s.says("why node/box", "the Machine with UID abc, which the operator has not confirmed")
	s.report(s.make(`{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {nodeName: box, containers: [{name: a, image: a}]}}`), `"phase": "Running"`)
	s.make(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {selector: {}, minAvailable: 1}}`)
	s.Kubectl("delete", "machine/box", "--wait=false")
	s.report(m, conditions("Released=True=Done NodesDrained=False=Draining"))
	s.says("why machine/box", "stage 2 of 4", "not holdfast's: example.com/theirs\n", "/db is covered by PodDisruptionBudget all")
	s.says("why machine/box -o json"+s.asReader("machines"), `"incomplete": true`, "could block the drain of Node box")
}

func whyAMarkedObject(s staticSpace) {
	p := s.make(`{kind: HeartbeatPolicy, metadata: {name: maps}, spec: {target: {apiVersion: v1, kind: ConfigMap, namespaces: [` + s.Namespace + `]},
  heartbeat: {field: .data.beat}, staleAfter: 3m, action: Delete, maxConcurrent: 2}}`)
	obj := s.make(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, finalizers: [example.com/theirs]}, data: {beat: "1"}}`)
	s.says("why cm/c", "is not marked for deletion", "has not acted")
	s.report(p, observed(p, "Ready=True=Observing BreakerOpen=True=TooMany")+
		`, "matched": 9, "healthy": 1, "stale": 4, "marked": 2, "pending": 1, "exempt": 2, "unreadable": 1, "deleting": 2`)
	s.says("why hbp/maps", "2 things block", "BreakerOpen says so", "2 deletions in flight", "1 yet to report, 2 exempt, 1 unreadable", "status marked -A")

	s.Kubectl("annotate", "cm/c", "holdfast.dev/marked-for-deletion=garbled")
	s.says("why cm/c", "a mark for deletion that cannot be read")
	s.Kubectl("annotate", "cm/c", "--overwrite", `holdfast.dev/marked-for-deletion={"policy": "maps", "reason": "silent", "since": "2020-01-01T00:00:00Z"}`)
	for name, year := range map[string]int{"earlier": 2019, "current": 2021} {
		s.make(fmt.Sprintf(`{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: %[1]s}, eventTime: "%[2]d-01-01T00:00:00.000000Z", type: Warning, action: Delete,
  reason: ReapFailed, note: %[1]s refusal, reportingController: holdfast.dev/x, reportingInstance: x, regarding: {namespace: %[3]s, uid: %[4]q}}`, name, year, s.Namespace, obj.GetUID()))
	}
	assert.NotContains(s, s.says("why cm/c", "the operator reported: current refusal"), "earlier refusal")
	s.says("why cm/c"+s.asReader("configmaps"), "Nothing that you may read blocks", "you may not list HeartbeatPolicies", "its Events, which")
	s.Kubectl("delete", "cm/c", "--wait=false")
	s.says("why cm/c", "is being deleted. Its finalizers: example.com/theirs.")
}

func whyAPod(s staticSpace) {
	pod := s.make(`{apiVersion: v1, kind: Pod, metadata: {name: dev, labels: {holdfast.dev/protect: "true"}}, spec: {nodeName: desk, containers: [{name: a, image: a}]}}`)
	s.make(`{apiVersion: v1, kind: Node, metadata: {name: desk, annotations: {holdfast.dev/marked-for-deletion: '{"policy": "nodes"}'}}}`)
	s.says("why dev", "Its state is NotEnrolled", "holdfast doctor -n")
	s.says("why node/desk", "/dev is not held, though someone may be in it", "why heartbeatpolicy/nodes", "kubectl annotate node/desk --overwrite holdfast.dev/exempt=true\n")
	s.Kubectl("label", "pod/dev", "holdfast.dev/pod-uid="+string(pod.GetUID()))
	s.says("release dev", "released")
	s.says("why dev", "Its state is Released", "--undo")
	s.says("why dev"+s.asReader("pods"), "Nothing that you may read blocks", "you may not list PodDisruptionBudgets")
}

package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/test/rig/operatorproc"
)

// putsPerTransaction is within etcd's limit of 128.
const putsPerTransaction = 100

// seed stores objects in etcd as the API server would. Creating 150,000 pods through it takes half an hour.
func (r *rig) seed(b *testing.B, from, to int, folder string, object func(int) client.Object) {
	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	codec := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	inParallel(b, 0, (to-from+putsPerTransaction-1)/putsPerTransaction, func(ctx context.Context, batch int) error {
		var puts []map[string]put
		for i := from + batch*putsPerTransaction; i < to && len(puts) < putsPerTransaction; i++ {
			obj := object(i)
			value, err := runtime.Encode(codec, obj)
			if err != nil {
				return err
			}
			puts = append(puts, map[string]put{"requestPut": {[]byte(path.Join("/registry", folder, obj.GetNamespace(), obj.GetName())), value}})
		}
		body, err := json.Marshal(map[string][]map[string]put{"success": puts})
		if err != nil {
			return err
		}
		return post(ctx, r.cluster.EtcdURL()+"/v3/kv/txn", body)
	})
	// A list at any version is answered from the API server's cache, which has then caught up.
	last := object(to - 1)
	waitFor(b, "the API server to see "+last.GetName(), func() bool {
		kind := map[string]string{"minions": "nodes"}[folder]
		err := r.cluster.Clientset.CoreV1().RESTClient().Get().NamespaceIfScoped(last.GetNamespace(), last.GetNamespace() != "").
			Resource(cmp.Or(kind, folder)).Name(last.GetName()).Param("resourceVersion", "0").Do(b.Context()).Error()
		require.NoError(b, client.IgnoreNotFound(err))
		return err == nil
	})
}

func post(ctx context.Context, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", url, response.Status, reply)
	}
	return err
}

func seededMeta(kind, i int, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", i*2654435761%(1<<32), kind<<32+i)),
		CreationTimestamp: metav1.NewTime(time.Now().Add(-time.Hour)),
	}
}

func teamName(team int) string { return fmt.Sprintf("team-%d", team) }
func nodeName(node int) string {
	return fmt.Sprintf("ip-10-0-%d-%d.compute.internal", node/250, node%250)
}

// nodeIP stays in 127.252.0.0/16, which package loopback does not hand out.
func nodeIP(node int) netip.Addr {
	return netip.AddrFrom4([4]byte{127, 252, byte(node / 250), byte(1 + node%250)})
}

func containerID(pod, container int) string { return fmt.Sprintf("%063x%d", pod, container) }

func seededNamespace(team int) client.Object {
	return &corev1.Namespace{ObjectMeta: seededMeta(0, team, "", teamName(team)), Status: corev1.NamespaceStatus{Phase: corev1.NamespaceActive}}
}

func seededNode(i int) client.Object {
	node := &corev1.Node{ObjectMeta: seededMeta(1, i, "", nodeName(i)), Spec: corev1.NodeSpec{ProviderID: fmt.Sprintf("aws:///eu-west-1a/i-%017x", i)}}
	node.Labels = map[string]string{
		corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
		corev1.LabelTopologyRegion: "eu-west-1", corev1.LabelTopologyZone: "eu-west-1a", corev1.LabelInstanceTypeStable: "m7i.4xlarge",
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}}
	for n := range 20 {
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("example.com/image-%d@sha256:%064x", n, n)}})
	}
	return node
}

func seededTracker(node int) client.Object {
	pod := &corev1.Pod{
		ObjectMeta: seededMeta(2, node, operatorproc.Namespace, fmt.Sprintf("%s-%d", hold.NodeTrackerName, node)),
		Spec:       corev1.PodSpec{NodeName: nodeName(node), HostPID: true, Containers: []corev1.Container{{Name: hold.NodeTrackerName, Image: "holdfast:dev"}}},
	}
	pod.Labels = map[string]string{"app.kubernetes.io/name": hold.NodeTrackerName}
	pod.Status = runningStatus(pod, 1<<30+node, nodeIP(node).String())
	return pod
}

// workloadPod is a Deployment's pod with two containers and no sidecar. There are ten to a Deployment.
func workloadPod(i, node int) *corev1.Pod {
	app := fmt.Sprintf("workspace-%d", i/10)
	pod := &corev1.Pod{
		ObjectMeta: seededMeta(3, i, teamName(i/podsPerNamespace), fmt.Sprintf("%s-7d9c6b5f48-%05d", app, i%10)),
		Spec:       corev1.PodSpec{NodeName: nodeName(node), ServiceAccountName: "default"},
	}
	pod.Labels = map[string]string{hold.LabelProtect: "true", "app.kubernetes.io/name": app, "team": pod.Namespace, "pod-template-hash": "7d9c6b5f48"}
	pod.Annotations = map[string]string{"prometheus.io/scrape": "true", "checksum/config": fmt.Sprintf("%064x", i/10)}
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-7d9c6b5f48", UID: seededMeta(4, i/10, "", "").UID, Controller: new(true),
	}}
	for _, name := range []string{"workspace", "proxy"} {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: name, Image: "example.com/" + name + ":1.2.3", Env: []corev1.EnvVar{{Name: "TEAM", Value: pod.Namespace}, {Name: "LOG_LEVEL", Value: "info"}},
			Resources:      corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")}},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8080)}}},
		})
	}
	// No tracker is asked at a pod's own address. This one is on loopback all the same.
	pod.Status = runningStatus(pod, i, netip.AddrFrom4([4]byte{127, 254, byte(i / 250), byte(1 + i%250)}).String())
	return pod
}

func runningStatus(pod *corev1.Pod, i int, ip string) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}}}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	for n, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: fmt.Sprintf("sha256:%064x", n), ContainerID: "containerd://" + containerID(i, n),
			Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	return status
}

//go:build e2e

package e2e

import (
	_ "embed"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
)

//go:embed testdata/run_cell.py
var runCellScript string

// newJupyter creates what the Jupyter sample needs, and returns its Deployment, not yet created.
func (s *sandbox) newJupyter(token string) *appsv1.Deployment {
	s.t.Helper()
	deployment, config := &appsv1.Deployment{}, &corev1.ConfigMap{}
	first, second, _ := strings.Cut(s.readSample("jupyter.yaml"), "\n---\n")
	require.NoError(s.t, yaml.UnmarshalStrict([]byte(first), deployment))
	require.NoError(s.t, yaml.UnmarshalStrict([]byte(second), config))
	s.create(config, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "jupyter"}, StringData: map[string]string{"token": token}})
	if target.jupyterDir != "" {
		s.mountJupyter(&deployment.Spec.Template.Spec)
	}
	return deployment
}

// mountJupyter replaces the image with the workload image and the node's conda environment, which works only at
// its own path. Restricted pod security admits a folder of the node as a claim, though not as a hostPath.
func (s *sandbox) mountJupyter(spec *corev1.PodSpec) {
	s.t.Helper()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "conda"}, Spec: corev1.PersistentVolumeClaimSpec{
		VolumeName: s.namespace, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
	}}
	require.NoError(s.t, target.Create(s.t.Context(), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimRetain,
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: target.jupyterDir}},
	}}))
	s.deleteAtEnd("persistentvolume", s.namespace, "--wait=false")
	s.create(claim)

	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name, ReadOnly: true},
	}})
	server := &spec.Containers[0]
	server.Image, server.WorkingDir = target.workloadImage, "/tmp"
	server.Env = append(server.Env, corev1.EnvVar{Name: "PATH", Value: target.jupyterDir + "/bin:/bin"})
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: claim.Name, MountPath: target.jupyterDir, ReadOnly: true})
}

// jupyterServer is a server in a pod.
type jupyterServer struct {
	s   *sandbox
	pod *corev1.Pod
	// base is the server's base_url, with no slash at its end.
	port, base, token string
}

// startCell runs code in a new kernel, and disconnects when that first prints.
func (j jupyterServer) startCell(code string) {
	j.s.t.Helper()
	j.s.kubectl("exec", j.pod.Name, "--", "python", "-c", runCellScript, "127.0.0.1:"+j.port+j.base, code)
}

type jupyterReply struct {
	status int
	header http.Header
	body   []byte
}

// call goes through the API server's proxy, since a port-forward would hold the pod.
func (j jupyterServer) call(t require.TestingT, method, path string) jupyterReply {
	api := target.clientset.CoreV1().RESTClient().(*rest.RESTClient)
	proxy := api.Get().Namespace(j.s.namespace).Resource("pods").Name(j.pod.Name + ":" + j.port).SubResource("proxy").URL()
	request, err := http.NewRequestWithContext(j.s.t.Context(), method, proxy.String()+j.base+path, nil)
	require.NoError(t, err)
	response, err := api.Client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return jupyterReply{response.StatusCode, response.Header, body}
}

// read decodes a resource of the API. It does not count as activity.
func (j jupyterServer) read(t require.TestingT, resource string, into any) {
	reply := j.call(t, http.MethodGet, "/api/"+resource+"?no_track_activity=1&token="+j.token)
	require.Equal(t, http.StatusOK, reply.status, "%s", reply.body)
	require.NoError(t, json.Unmarshal(reply.body, into))
}

func (j jupyterServer) lastActivity() string {
	var status struct {
		LastActivity string `json:"last_activity"`
	}
	j.read(j.s.t, "status", &status)
	return status.LastActivity
}

// waitKernel waits until the server's one kernel is in that state, and returns its ID.
func (j jupyterServer) waitKernel(state string) string {
	j.s.t.Helper()
	var kernels []struct {
		ID    string `json:"id"`
		State string `json:"execution_state"`
	}
	j.s.eventually("the kernel is "+state, func(c *assert.CollectT) {
		j.read(c, "kernels", &kernels)
		require.Len(c, kernels, 1)
		require.Equal(c, state, kernels[0].State)
	})
	return kernels[0].ID
}

package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/hold"
)

const (
	// image is the node's own, which has busybox. The tracker is mounted from the build.
	image    = "holdfast-pause:dev"
	podGrace = time.Second
)

// podSpec is for a pod that people log in to.
func (w *world) podSpec(t tracker) corev1.PodSpec {
	spec := corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		TerminationGracePeriodSeconds: new(int64(podGrace.Seconds())),
		Containers:                    []corev1.Container{{Name: "shell", Image: image}},
	}
	if t == sidecar {
		spec.ShareProcessNamespace = new(true)
		spec.Containers = append(spec.Containers, corev1.Container{Name: hold.SidecarName, Image: image, Command: []string{"/bin.d/holdfast-tracker"}})
	}
	w.mountFolders(&spec)
	return spec
}

// podTemplate is podSpec for a workload of that name.
func (w *world) podTemplate(name string, t tracker) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": name}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: w.podSpec(t)}
}

// podsOf lists the pods of a workload that was made with podTemplate.
func (w *world) podsOf(ctx context.Context, name string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := w.api.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels{"app": name})
	return pods.Items, err
}

// mountFolders gives each container the build in /bin.d, and in /flags the files that control it.
func (w *world) mountFolders(spec *corev1.PodSpec) {
	for _, folder := range []struct{ name, at string }{{"bin", "/bin.d"}, {"flags", "/flags"}} {
		spec.Volumes = append(spec.Volumes, corev1.Volume{
			Name: folder.name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: w.path(folder.name)}},
		})
		for i := range spec.Containers {
			c := &spec.Containers[i]
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: folder.name, MountPath: folder.at, ReadOnly: true})
		}
	}
}

func optedIn(name string, annotations map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{hold.LabelProtect: "true"}, Annotations: annotations}
}

// heldPod makes a pod and enters it, and returns once it has a budget.
func (w *world) heldPod(ctx context.Context, meta metav1.ObjectMeta, t tracker, enter loginFunc) (*login, error) {
	if err := w.create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: w.podSpec(t)}); err != nil {
		return nil, err
	}
	l, err := w.logins.await(ctx, meta.Name, t, enter)
	if err != nil {
		return nil, err
	}
	return l, w.logins.awaitBudget(ctx, l)
}

func running(pod *corev1.Pod) bool {
	ready := pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
	for _, container := range pod.Status.ContainerStatuses {
		ready = ready && container.Ready
	}
	return ready
}

// evict tries once, and returns when that was.
func (w *world) evict(ctx context.Context, name string, uid types.UID) (span, error) {
	from := time.Now()
	err := w.clientset.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(uid)),
		}).Do(ctx).Error()
	return span{from, time.Now()}, err
}

// awaitEviction calls try, which evicts, until the login's pod has gone, and then counts outcome. The login stays open meanwhile.
func (w *world) awaitEviction(ctx context.Context, l *login, outcome string, try func() error) error {
	defer w.logins.end(l)
	return await(ctx, "the eviction of pod "+l.pod, func(ctx context.Context) error {
		refusal := try()
		if gone, err := w.logins.verify(ctx, l); !gone {
			return errors.Join(errors.New("it is still there"), refusal, err)
		}
		w.count(outcome)
		return nil
	})
}

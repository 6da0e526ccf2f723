package webhook

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/hold/podcache"
	"github.com/holdfast-operator/holdfast/internal/kube/events"
	"github.com/holdfast-operator/holdfast/internal/kube/podstatus"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const (
	// visitBacklog is how many visits may wait to be recorded. Further ones are dropped: the hold
	// then lacks the user's name, and starts up to one poll interval later.
	visitBacklog = 1024
	visitWorkers = 8
	// lookupTimeout matters only while the caches are syncing.
	lookupTimeout = 50 * time.Millisecond
)

var visits = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_webhook_visits_total",
	Help: "Execs, attaches and port-forwards to opted-in pods that were recorded or dropped.",
}, []string{"result"})

// Visits records who execs into, attaches to or forwards a port of an opted-in pod. The record is also what tells the
// leader to poll at once, whichever replica was asked. Add it to the manager as well as to the server.
type Visits struct {
	client   client.Client
	cache    *podcache.Cache
	recorder *events.Recorder
	clock    clock.PassiveClock
	backlog  chan visit
}

type visit struct {
	hold.Visit
	pod types.NamespacedName
}

// NewVisits returns the handler.
func NewVisits(c client.Client, pods *podcache.Cache, recorder *events.Recorder, clock clock.PassiveClock) *Visits {
	return &Visits{client: c, cache: pods, recorder: recorder, clock: clock, backlog: make(chan visit, visitBacklog)}
}

// Handle always allows, and waits for no write.
func (v *Visits) Handle(ctx context.Context, req admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	key := types.NamespacedName{Namespace: req.Namespace, Name: req.Name}
	if ours, _ := v.cache.Concerns(ctx, key); !ours || (req.DryRun != nil && *req.DryRun) {
		return admission.Allowed("")
	}
	// Exec and attach options share these two fields. The command is never read: it may hold secrets.
	var options struct {
		Container string `json:"container"`
		TTY       bool   `json:"tty"`
	}
	_ = json.Unmarshal(req.Object.Raw, &options) // The user alone is worth recording.

	select {
	case v.backlog <- visit{pod: key, Visit: hold.Visit{
		User:      plaintext.Line(req.UserInfo.Username, hold.MaxUserName),
		Verb:      req.SubResource,
		Container: plaintext.Line(options.Container, 63),
		TTY:       options.TTY,
		At:        v.clock.Now().UTC().Truncate(time.Millisecond),
	}}:
	default:
		visits.WithLabelValues("dropped").Inc()
	}
	return admission.Allowed("")
}

// NeedLeaderElection is false, since every replica admits visits.
func (v *Visits) NeedLeaderElection() bool { return false }

// Start records visits until ctx ends.
func (v *Visits) Start(ctx context.Context) error {
	var workers sync.WaitGroup
	for range visitWorkers {
		workers.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case next := <-v.backlog:
					logger := log.FromContext(ctx).WithValues("pod", next.pod)
					if err := v.record(log.IntoContext(ctx, logger), next); err != nil {
						visits.WithLabelValues("dropped").Inc()
						logger.Error(err, "Could not record a visit")
					}
				}
			}
		})
	}
	workers.Wait()
	return nil
}

func (v *Visits) record(ctx context.Context, next visit) error {
	ctx, cancel := context.WithTimeout(ctx, backgroundTimeout)
	defer cancel()
	pod, err := v.cache.Pod(ctx, next.pod)
	if err != nil || pod == nil {
		return err
	}
	// Equal Events about the same version of a pod are merged, but a person may enter twice. Each visit
	// patches a different version, so its Event refers to the version that it patched.
	var patched *corev1.Pod
	err = patchPod(ctx, v.client, v.cache, pod, func(pod *corev1.Pod, patch *podstatus.Patch) error {
		// This checks the version that is patched, so that no visit is written after an opt-out has cleaned the pod.
		membership, err := v.cache.Membership(ctx, pod)
		if membership.Managed {
			hold.RecordVisit(patch, pod, next.Visit)
		}
		patched = nil
		if !patch.Empty() {
			patched = pod
		}
		return err
	})
	if err != nil || patched == nil {
		return err
	}
	visits.WithLabelValues("recorded").Inc()
	if next.TTY {
		v.recorder.Record(ctx, patched, hold.EventEntered(next.Visit))
	}
	return nil
}

package session

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/connection"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// keepAbsent is how long a pod is remembered that has no container on the node and is not asked about.
const keepAbsent = time.Minute

var errWorkStuck = errors.New("looking for the pod's work has taken too long")

// askedPods are the pods whose work the operator has asked for, by UID.
type askedPods struct {
	mu   sync.Mutex
	pods map[string]*askedPod
}

type askedPod struct {
	// askedPods.mu guards these two.
	asked        asked
	containerIDs []string

	scanner *workScanner
	busy    atomic.Bool // a goroutine owns scanner
}

// podScan is one pod's part in one scan.
type podScan struct {
	*askedPod
	began      time.Time
	wants      wants
	containers []proc.Container
}

type podOutcome struct {
	sessions []trackerapi.Session
	err      error
}

// Ask makes later scans look for a pod's work. It may be called at any time.
func (n *Node) Ask(podUID string, containerIDs []string, list work.List) {
	n.asked.mu.Lock()
	defer n.asked.mu.Unlock()
	pod := n.asked.pods[podUID]
	if pod == nil {
		pod = &askedPod{scanner: newWorkScanner(n.fs, n.ration)}
		n.asked.pods[podUID] = pod
	}
	pod.containerIDs = containerIDs
	pod.asked.add(list, time.Now())
}

// due returns the pods that have containers, and forgets those that are gone or no longer asked about.
func (a *askedPods) due(members map[proc.Container][]int, now time.Time) []podScan {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.pods) == 0 {
		return nil
	}
	owner := map[string]*askedPod{}
	for _, pod := range a.pods {
		for _, id := range pod.containerIDs {
			owner[id] = pod
		}
	}
	containers := map[*askedPod][]proc.Container{}
	for c := range members {
		if pod := cmp.Or(owner[c.ID], a.pods[c.PodUID]); pod != nil {
			containers[pod] = append(containers[pod], c)
		}
	}
	maps.DeleteFunc(a.pods, func(_ string, pod *askedPod) bool {
		age := now.Sub(pod.asked.last)
		return age >= keepAsked || age >= keepAbsent && containers[pod] == nil
	})
	scans := make([]podScan, 0, len(containers))
	for pod, of := range containers {
		slices.SortFunc(of, func(a, b proc.Container) int { return cmp.Compare(a.ID, b.ID) })
		scans = append(scans, podScan{pod, now, pod.asked.wants(now), of})
	}
	return scans
}

// addWork files each pod's work under its containers. A session whose container is not known goes under the first.
func (n *Node) addWork(pods []podScan, outcomes map[proc.Container]outcome, timeout time.Duration) {
	jobs := make(map[*podScan]job[podOutcome], len(pods))
	relist := shareListing(n.members)
	for i := range pods {
		pod := &pods[i]
		var processes []proc.Process
		ends := make([]int, len(pod.containers)) // of each container's part of processes
		for i, c := range pod.containers {
			processes = append(processes, n.containers[c].processes...)
			ends[i] = len(processes)
		}
		if len(processes) > 0 {
			jobs[pod] = job[podOutcome]{&pod.busy, func() podOutcome { return n.scanPod(pod, processes, ends, relist) }}
		}
	}
	results := runJobs(jobs, timeout)
	for pod := range jobs {
		result, finished := results[pod]
		if !finished {
			result.err = errWorkStuck
		}
		for i, c := range pod.containers {
			o := outcomes[c]
			for _, s := range result.sessions {
				if s.ContainerID == c.ID || i == 0 && !slices.ContainsFunc(pod.containers, func(c proc.Container) bool { return c.ID == s.ContainerID }) {
					o.work = append(o.work, s)
				}
			}
			o.err = cmp.Or(o.err, result.err)
			outcomes[c] = o
		}
	}
}

// lister lists the PIDs of each container of a node.
type lister func() (map[proc.Container][]int, error)

// shareListing calls list at most once. Whoever asks after that has begun gets its result with connection.ErrStale.
func shareListing(list lister) lister {
	var begun atomic.Bool
	once := sync.OnceValues(func() (map[proc.Container][]int, error) {
		begun.Store(true)
		return list()
	})
	return func() (map[proc.Container][]int, error) {
		late := begun.Load()
		members, err := once()
		if err == nil && late {
			err = connection.ErrStale
		}
		return members, err
	}
}

func (n *Node) scanPod(pod *podScan, processes []proc.Process, ends []int, relist lister) podOutcome {
	f := newFamily(processes, nil)
	f.containerOf = func(pid int) string {
		i, known := f.index[pid]
		if !known {
			return ""
		}
		container, _ := slices.BinarySearch(ends, i+1)
		return pod.containers[container].ID
	}
	scan := workScan{workScanner: pod.scanner, family: f, wants: pod.wants, now: n.now(), userName: numericUser, relist: func() ([]int, error) {
		members, err := relist()
		var pids []int
		for _, c := range pod.containers {
			pids = append(pids, members[c]...)
		}
		return pids, err
	}}
	sessions, err := scan.run()
	n.asked.mu.Lock()
	defer n.asked.mu.Unlock()
	pod.asked.trim(pod.began, pod.scanner.connections.PortsInUse())
	return podOutcome{sessions, err}
}

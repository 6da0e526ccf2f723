package session

import (
	"cmp"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/proc"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// Snapshot is the result of one scan.
type Snapshot[S any] struct {
	Status S
	// Terminals are those to warn, by container. A Pod files them all under the zero Container.
	Terminals map[proc.Container][]Terminal
	// Asked is whether any work besides terminals was looked for, which takes regular scans.
	Asked bool
	// WorkErr is why a Pod may have missed some of that work. Status.Blind then has this or another reason.
	WorkErr error
}

// Pod scans all the processes that a sidecar can see. Only Ask is safe for concurrent use.
type Pod struct {
	// Blind, if set, says why terminals cannot be seen, and is passed on in every Status.
	Blind string

	group group
	work  *workScanner
	// skipFirst is set if PID 1 is a sandbox outside our AppArmor profile, as containerd's is. It does no
	// work, and each look at it would add a denial to the node's audit log.
	skipFirst bool

	mu    sync.Mutex
	asked asked
}

const unshared = "it is the first process of its PID namespace and sees no other; set shareProcessNamespace: true on the pod"

// NewPod returns a Pod that has seen nothing yet, so every terminal starts out active. It lists only logins.
func NewPod(fs proc.FS) *Pod {
	return &Pod{group: group{fs: fs, reader: fs.NewReader()}, work: newWorkScanner(fs, nil), skipFirst: fs.LacksOurProfile(1)}
}

// NewPodWithConsoles is like NewPod, but its Snapshot.Terminals also has those that are not logins.
func NewPodWithConsoles(fs proc.FS) *Pod {
	p := NewPod(fs)
	p.group.consoles = true
	return p
}

// Ask makes later scans look for these kinds of work. It may be called at any time.
func (p *Pod) Ask(list work.List) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked.add(list, time.Now())
}

func (p *Pod) wants() wants {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked.wants(time.Now())
}

func (p *Pod) trim(began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked.trim(began, p.work.connections.PortsInUse())
}

func (p *Pod) pids() ([]int, error) {
	entries, err := p.group.fs.List()
	pids := make([]int, 0, len(entries))
	for _, e := range entries {
		if e.PID != 1 || !p.skipFirst {
			pids = append(pids, e.PID)
		}
	}
	return pids, err
}

// Scan reads every process. It fails if it cannot read one of them.
func (p *Pod) Scan() (Snapshot[trackerapi.Status], error) {
	var none Snapshot[trackerapi.Status]
	pids, err := p.pids()
	if err != nil {
		return none, err
	}
	// A pod has few processes, and its sidecar no memory to spare for open files.
	defer p.group.reader.Close()
	p.group.userName = userNames{}.lookup
	found, err := p.group.scan(pids)
	if err != nil {
		return none, err
	}

	var attached []proc.Process
	for _, t := range found.terminals {
		if t.IsLogin() {
			attached = append(attached, t.processes...)
		}
	}
	slices.SortFunc(attached, func(a, b proc.Process) int { return cmp.Compare(a.PID, b.PID) })
	status := trackerapi.Status{Total: len(attached), Processes: []trackerapi.Process{}, Sessions: found.sessions, Blind: p.Blind}
	// A shared namespace starts with the sandbox's process, and in the workload's own container we see the workload.
	if len(found.processes) == 0 && p.group.fs.Self() == 1 {
		status.Blind = cmp.Or(p.Blind, unshared)
	}
	for _, process := range attached[:min(len(attached), trackerapi.MaxProcesses)] {
		name, err := p.group.userOf(process.PID)
		if err != nil {
			return none, err
		}
		status.Processes = append(status.Processes, trackerapi.Process{
			PID: strconv.Itoa(process.PID), Command: commandOf(process), User: name, Terminal: process.Terminal.String(),
		})
	}
	began := time.Now()
	wants := p.wants()
	var workErr error
	if wants.any {
		status.LookedForWork = true
		if status.Work, workErr = p.scanWork(found.processes, wants); workErr != nil {
			status.Blind = cmp.Or(status.Blind, workErr.Error())
		}
		p.trim(began)
	}
	return Snapshot[trackerapi.Status]{Status: status, Terminals: map[proc.Container][]Terminal{{}: found.terminals}, Asked: wants.any, WorkErr: workErr}, nil
}

func (p *Pod) scanWork(processes []proc.Process, wants wants) ([]trackerapi.Session, error) {
	fs := p.group.fs
	// A sandbox that hides terminals does not show which container a process is in either.
	wants.exec = wants.exec && p.Blind == ""
	self, err := fs.Process(fs.Self())
	if err != nil {
		self = proc.Process{} // The folder is a view that leaves the tracker out.
	}
	own, _ := fs.Cgroup(self.PID)
	containerOf := func(pid int) string {
		cgroup, _ := fs.Cgroup(pid)
		return cgroup.Beside(own)
	}
	scan := workScan{
		workScanner: p.work, family: newFamily(processes, containerOf), wants: wants, now: time.Now(),
		self: self, userName: p.group.userName, relist: p.pids,
	}
	return scan.run()
}

// userNames remembers look-ups in our own /etc/passwd for the length of one scan.
type userNames map[uint64]string

func (u userNames) lookup(uid uint64) string {
	name, ok := u[uid]
	if !ok {
		name = numericUser(uid)
		if found, err := user.LookupId(strconv.FormatUint(uid, 10)); err == nil {
			name = found.Username
		}
		u[uid] = name
	}
	return name
}

func numericUser(uid uint64) string {
	if uid == 0 {
		return "root"
	}
	return strconv.FormatUint(uid, 10)
}

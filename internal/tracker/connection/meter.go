package connection

import "github.com/holdfast-operator/holdfast/internal/tracker/proc"

// Meter reads the descriptors and the traffic of a pod's processes for one scan, within one budget.
type Meter struct {
	fs     proc.FS
	inside bool
	budget int
	// summed is set once Bytes has been called.
	summed bool
}

// NewMeter returns a Meter with a full budget.
func (t *Tracker) NewMeter() *Meter {
	return &Meter{fs: t.fs, inside: t.inside, budget: maxDescriptors}
}

// Spent reports whether the budget has run out, so that what was last read may be incomplete.
func (m *Meter) Spent() bool { return m.budget <= 0 }

// Pipes returns the pipes among the first descriptors of a process.
func (m *Meter) Pipes(pid int) (pipes []proc.Descriptor) {
	const first = 128
	m.descriptors(pid, first, func(d proc.Descriptor) {
		if d.Pipe {
			pipes = append(pipes, d)
		}
	})
	return pipes
}

// Sockets returns some of the sockets that the processes have open, by inode.
func (m *Meter) Sockets(pids ...int) map[uint64]proc.Descriptor {
	sockets := map[uint64]proc.Descriptor{}
	for _, pid := range pids {
		m.descriptors(pid, maxDescriptors, func(d proc.Descriptor) {
			if !d.Pipe && len(sockets) < maxMeasured {
				sockets[d.Inode] = d
			}
		})
	}
	return sockets
}

func (m *Meter) descriptors(pid, limit int, visit func(proc.Descriptor)) {
	if m.Spent() {
		return
	}
	share := min(limit, m.budget)
	left := share
	_ = m.fs.Descriptors(pid, &left, visit)
	m.budget -= share - left
}

// Traffic returns the bytes that have passed each of the sockets that is a TCP connection and can be read.
func (m *Meter) Traffic(sockets map[uint64]proc.Descriptor) map[uint64]uint64 {
	bytes := map[uint64]uint64{}
	if m.inside && len(sockets) > 0 {
		_ = proc.OwnSockets(func(s proc.Socket) {
			if _, held := sockets[s.Inode]; held && !s.Listening {
				bytes[s.Inode] = s.Traffic.Bytes
			}
		})
		return bytes
	}
	for inode, d := range sockets {
		if traffic, err := d.Traffic(); err == nil {
			bytes[inode] = traffic.Bytes
		}
	}
	return bytes
}

// Bytes sums the traffic of the TCP connections that the processes have open, as far as it can be read.
// Only a change in the sum means anything. If earlier calls have left too little of the budget, ok is false
// and the caller should try again in the next scan.
func (m *Meter) Bytes(pids []int) (sum uint64, ok bool) {
	first := !m.summed && !m.Spent()
	m.summed = true
	sockets := m.Sockets(pids...)
	if m.Spent() && !first {
		return 0, false
	}
	for _, bytes := range m.Traffic(sockets) {
		sum += bytes
	}
	return sum, true
}

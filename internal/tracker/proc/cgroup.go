package proc

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Container is the container that a cgroup belongs to. The zero value is none.
type Container struct {
	ID, PodUID string
}

// Cgroup is a path in the hierarchy that the container runtime manages.
type Cgroup string

// Cgroup reads the process's control group.
func (f FS) Cgroup(pid int) (Cgroup, error) {
	return parseFile(unix.AT_FDCWD, f.path(pid, "cgroup"), parseCgroup)
}

// parseCgroup trusts one hierarchy only. In one that the runtime leaves alone, such as the unified one
// beside cgroup v1, a container may sit at the root and choose its whole path.
func parseCgroup(data []byte) (Cgroup, error) {
	var unified string
	for line := range strings.Lines(string(data)) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, path, _ := strings.Cut(line, ":")
		if controllers == "" {
			unified = path
		}
		for controller := range strings.SplitSeq(controllers, ",") {
			if controller == "pids" || controller == "memory" {
				return Cgroup(path), nil
			}
		}
	}
	return Cgroup(unified), nil
}

// podName matches the cgroupfs and the systemd name of a pod. A static pod's UID has no dashes.
var podName = regexp.MustCompile(`(?:^|-)pod([0-9a-f_-]{32,36})(?:\.slice)?$`)

// Container returns the outermost container on the path, so the names that a container gives to its own
// children count for nothing. node is the cgroup of the node's first process: where the node is itself
// a container, as in kind, the containers on that path are passed over.
func (c Cgroup) Container(node Cgroup) Container {
	outer, parent := node.names(), ""
	for _, name := range c.names() {
		if id := containerID(name); id != "" && !slices.Contains(outer, name) {
			if strings.Contains(name, "conmon-") {
				return Container{} // CRI-O's monitor runs on the host
			}
			found := Container{ID: strings.Clone(id)}
			if pod := podName.FindStringSubmatch(parent); pod != nil {
				found.PodUID = strings.ReplaceAll(pod[1], "_", "-")
			}
			return found
		}
		if name != "cri-containerd" {
			parent = name
		}
	}
	return Container{}
}

// Beside returns the ID of c's container as a process in the same pod sees it, whose cgroup is own. It passes
// over the containers that both are in, such as a kind node, unless both are in the very same one.
func (c Cgroup) Beside(own Cgroup) string {
	if id := c.Container(own).ID; id != "" {
		return id
	}
	for _, name := range slices.Backward(c.names()) {
		if id := containerID(name); id != "" {
			return strings.Clone(id)
		}
	}
	return ""
}

// Above returns the path up to the container's ID, which is the same for all the containers of a pod.
func (c Cgroup) Above(container Container) string {
	above, _, _ := strings.Cut(string(c), container.ID)
	return above
}

// names also splits POD.slice:cri-containerd:ID, the result of a kubelet and a runtime with different drivers.
func (c Cgroup) names() []string {
	return strings.FieldsFunc(string(c), func(r rune) bool { return r == '/' || r == ':' })
}

// containerID accepts ID, RUNTIME-ID and RUNTIME-ID.scope.
func containerID(name string) string {
	id := strings.TrimSuffix(name[strings.LastIndexByte(name, '-')+1:], ".scope")
	if len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
		return ""
	}
	return id
}

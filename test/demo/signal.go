package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

const diskSignal = `
apiVersion: holdfast.dev/v1alpha1
kind: Signal
metadata: {name: disk-failing}
spec:
  http: {url: %q, interval: 300ms}
  select: body.disks.filter(d, d.failing).map(d, d.node)
  target: {apiVersion: v1, kind: Node}
  effect:
    taint: {key: example.com/disk, effect: PreferNoSchedule}
`

func signalChapter(s *scene) []step {
	var reply atomic.Pointer[string]
	monitor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *reply.Load()) }))
	answer := func(body string) step {
		return func(context.Context) error {
			reply.Store(&body)
			s.say("A disk monitor outside the cluster answers %s", body)
			return nil
		}
	}
	disks := func(failing bool) string {
		return fmt.Sprintf(`{"disks": [{"node": %q, "failing": %t}]}`, s.node.Name, failing)
	}
	taint := func(want, story string) step {
		return s.awaitField("node/"+s.node.Name, `{.spec.taints[?(@.key=="example.com/disk")].effect}`, want, story)
	}
	return []step{
		answer(disks(true)),
		s.apply("Signal disk-failing, which taints the nodes whose disks fail", fmt.Sprintf(diskSignal, monitor.URL)),
		s.awaitClusterEvent(s.node.Name, "SignalApplied"),
		taint("PreferNoSchedule", "The node has the taint"),
		answer("<html>Down for maintenance</html>"),
		s.awaitClusterEvent("disk-failing", "BadReply"),
		s.kubectl("get", "signals"),
		taint("PreferNoSchedule", "Nothing is known, so the taint stays"),
		answer(disks(false)),
		s.awaitClusterEvent(s.node.Name, "SignalUndone"),
		taint("", "The taint is gone"),
		s.kubectl("delete", "signal", "disk-failing"),
		func(context.Context) error { monitor.Close(); return nil },
	}
}

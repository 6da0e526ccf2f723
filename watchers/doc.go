// Package watchers polls what the API server cannot see, and publishes what has changed on a [bus.Topic].
//
//	watcher ── key ──> bus.Topic ── request ──> your reconciler ── Get ──> watcher
//
// A watcher observes and never writes. An event only names what has changed. The reconciler then reads the
// latest [Observation] from the watcher, so a late or repeated event changes nothing but latency. Add a watcher
// to a manager, which runs it on the leader only, and give [bus.Topic.Source] to your controller.
//
// [Poller] makes a watcher out of two functions: one lists the targets, and one probes a target. Each round of
// listing and probing is a sweep. A probe that fails makes its target [Unknown], which is never a reason to
// release or delete anything. The package's example is a complete watcher, and four more are built on Poller:
//
//   - [TTYWatcher] finds the pods in which someone is working.
//   - [HeartbeatScanner] finds the members of a [Fleet] whose heartbeats have stopped.
//   - [InstanceWatcher] compares what cloud providers run with what the cluster records.
//   - [RemoteWatcher] compares a remote store with what was written to it.
package watchers

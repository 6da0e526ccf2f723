// Package watchers polls what the API server cannot see, and publishes what has changed on a [bus.Topic].
//
//	watcher ── key ──> bus.Topic ── request ──> your reconciler ── Get ──> watcher
//
// A watcher observes and never writes. An event only names what has changed. The reconciler then reads the
// latest [Observation] from the watcher, so a late or repeated event changes nothing but latency. Add a watcher
// to a manager, which runs it on the leader, and give [bus.Topic.Source] to your controller.
//
// # Writing a watcher
//
// [NewPoller] makes a watcher out of two functions: one lists the targets, and one probes a target. Each round of
// listing and probing is a sweep. A probe that fails makes its target [Unknown], which is never a reason to
// release or delete anything. The package's example is a complete watcher.
//
// For an API with a quota, set [Tuning.Rate], and return [RetryAfter] when it refuses a call. [Config.ProbeGroup]
// asks about many targets in one call, [Config.Interval] gives each its own interval, and [Tuning.Spread] evens
// out a sweep. [Config.DependsOn] keeps an edited object from being judged by the resource that it used to name.
//
// # Reading it
//
// A reconciler calls [Poller.Get], and [Poller.Refresh] before anything that cannot be undone. [Poller.Lookup]
// needs only a key, and [Poller.All] yields every target.
//
// # Hearing of changes sooner
//
// [Poller.PollNow] and [Poller.PollKey] ask for a probe, and [Poller.Webhook] lets another system do so.
// [Poller.Set] records what an event stream says, and [Poller.Dependents] finds the targets that it is about.
//
// # Running and testing it
//
// [NewTuner] tunes watchers from a file while they run, [DebugHandler] lists what they have seen, and
// [Poller.Check] is a health check. In a test, [Poller.Sweep] probes every target and waits, and package bustest
// injects an observation and waits for its reconcile. Everything here works in a testing/synctest bubble.
//
// # Ready-made watchers
//
// Each embeds a [Poller], and has an example:
//
//   - [TTYWatcher] finds the pods in which someone is working. [NewTTYPoller] does so for a large cluster.
//   - [HeartbeatScanner] finds the members of a [Fleet] whose heartbeats have stopped.
//   - [InstanceWatcher] compares what cloud providers run with what the cluster records.
//   - [RemoteWatcher] compares a remote store with what was written to it.
package watchers

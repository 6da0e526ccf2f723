// Package bustest lets a test inject an event into a running manager and wait for the reconcile that it
// causes.
//
// Create a manager with [NewManager] or [NewManagerOn]. Give the controller a reconciler wrapped by [Observe], or
// build it as usual and call [ObserveController]. Call [Start], and then [Inject] or [InjectObservation]. All of
// it works inside a testing/synctest bubble, provided that the manager, the topic's subscribers and the pollers
// are created there.
package bustest

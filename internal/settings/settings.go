// Package settings reads, checks and reloads the operator's settings file.
//
// To add a setting, add a field here and a row to Settings.keys.
package settings

import (
	"slices"
	"time"

	"github.com/holdfast-operator/holdfast/internal/settingsfile"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
	"github.com/holdfast-operator/holdfast/internal/text/work"
)

// Settings is the whole configuration. It is a plain value: copy and compare it freely.
type Settings struct {
	Features Features
	Watchers Watchers
	Holds    Holds
	Machines Machines
	Mirrors  Mirrors
	Signals  Signals
}

// Features switches the operator's jobs on and off.
type Features struct {
	Holds      bool
	Rollouts   bool
	Heartbeats bool
	Machines   bool
	Mirrors    bool
	Signals    bool
}

// Holds tunes how long pods are held.
type Holds struct {
	Work                            work.List
	IdleTimeout, MaxIdleTimeout     time.Duration
	DrainDeadline, MaxDrainDeadline time.Duration
	DrainAbandonedAfter             time.Duration
	MaxHold                         time.Duration // zero for no limit
	OptionalEvictors                Patterns
	UnknownTimeout                  time.Duration
	Enforcement                     Enforcement
	AutoscalerHints                 bool
}

// Enforcement is how a hold stops an eviction.
type Enforcement string

// The ways to enforce a hold. The webhook answers under both.
const (
	EnforceByBudget  Enforcement = "budget"
	EnforceByWebhook Enforcement = "webhook"
)

// Machines tunes the controllers of Machines, sets and Providers.
type Machines struct {
	APIServer                       string
	APIServerCA                     Authority
	Workers, SetWorkers             int
	CreateRate, ProviderRate        int
	ProviderTimeout                 time.Duration
	NotFoundSettle, NotFoundTimeout time.Duration
	OrphanGracePeriod               time.Duration
}

// Mirrors tunes when a change is copied.
type Mirrors struct {
	Debounce, MaxDelay time.Duration
}

// Signals limits what a Signal may reach.
type Signals struct {
	AllowLinkLocal bool
}

// keys is the one list of settings, bound to the fields of s. A row gives the name, the field,
// the default, the bounds and a description.
func (s *Settings) keys() settingsfile.Table {
	return slices.Concat(settingsfile.Table{
		settingsfile.Bool("features.holds", &s.Features.Holds, true,
			"Protect opted-in pods from eviction while they are in use."),
		settingsfile.Bool("features.rollouts", &s.Features.Rollouts, true,
			"Roll opted-in OnDelete StatefulSets, skipping held pods."),
		settingsfile.Bool("features.heartbeats", &s.Features.Heartbeats, true,
			"Carry out HeartbeatPolicies."),
		settingsfile.Bool("features.machines", &s.Features.Machines, true,
			"Launch, watch and terminate Machines. Off leaves them, and their finalizers, as they are."),
		settingsfile.Bool("features.mirrors", &s.Features.Mirrors, true,
			"Carry out StateMirrors."),
		settingsfile.Bool("features.signals", &s.Features.Signals, true,
			"Carry out Signals. Off undoes their effects."),
	}, s.Watchers.keys(), settingsfile.Table{
		workKey("holds.work", &s.Holds.Work,
			"What counts as work in a pod that does not say."),
		settingsfile.Capped("holds.idleTimeout", &s.Holds.IdleTimeout, time.Hour, "holds.maxIdleTimeout", &s.Holds.MaxIdleTimeout,
			"Time after which a session with no input, traffic or real CPU use stops holding."),
		settingsfile.Duration("holds.maxIdleTimeout", &s.Holds.MaxIdleTimeout, duration.Day, time.Second, 30*duration.Day,
			"Limit on the idle timeout, whatever a pod asks for."),
		settingsfile.Capped("holds.drainDeadline", &s.Holds.DrainDeadline, time.Hour, "holds.maxDrainDeadline", &s.Holds.MaxDrainDeadline,
			"Time from the first refused eviction or delete until the hold ends."),
		settingsfile.Duration("holds.maxDrainDeadline", &s.Holds.MaxDrainDeadline, duration.Day, time.Second, 30*duration.Day,
			"Limit on the drain deadline, whatever a pod asks for, and on a hold by hand unless holds.maxHold is set."),
		settingsfile.Duration("holds.drainAbandonedAfter", &s.Holds.DrainAbandonedAfter, 2*time.Minute, time.Second, duration.Day,
			"Time with no further eviction or delete after which a deadline is cancelled. It is at least 30 minutes while the node is leaving."),
		settingsfile.Duration("holds.maxHold", &s.Holds.MaxHold, 0, 0, 365*duration.Day,
			"Age at which a hold gets a drain deadline though no drain is waiting, whatever a pod asks for. 0s is no limit."),
		patternsKey("holds.optionalEvictors", &s.Holds.OptionalEvictors, []string{
			"system:serviceaccount:*:*descheduler*", "system:serviceaccount:*:*vpa-updater*", "system:serviceaccount:*:*vertical-pod-autoscaler-updater*",
		}, "Users whose evictions of a held pod are refused but start no deadline."),
		settingsfile.Duration("holds.unknownTimeout", &s.Holds.UnknownTimeout, 10*time.Minute, time.Second, 30*duration.Day,
			"Time a pod keeps its hold while its tracker cannot be reached."),
		settingsfile.Enum("holds.enforcement", &s.Holds.Enforcement, EnforceByBudget, []Enforcement{EnforceByBudget, EnforceByWebhook},
			"Whether a held pod gets a PodDisruptionBudget, or only the webhook protects it."),
		settingsfile.Bool("holds.autoscalerHints", &s.Holds.AutoscalerHints, false,
			"Set do-not-disrupt annotations and pod-deletion-cost on held pods."),

		settingsfile.URL("machines.apiServer", &s.Machines.APIServer,
			"Where agents reach the API server. Empty means where the operator does."),
		authorityKey("machines.apiServerCA", &s.Machines.APIServerCA,
			"What new agents trust there. system means their own roots, and empty the operator's CA."),
		settingsfile.Int("machines.workers", &s.Machines.Workers, 32, 2, 1024,
			"Machines worked on at once that call no provider. Each Provider may have half as many more. Read at start only."),
		settingsfile.Int("machines.setWorkers", &s.Machines.SetWorkers, 4, 1, 256,
			"MachineSets worked on at once. Read at start only."),
		settingsfile.Int("machines.createRate", &s.Machines.CreateRate, 100, 1, 10000,
			"Machines that all sets together may create in a second."),
		settingsfile.Int("machines.providerRate", &s.Machines.ProviderRate, 200, 1, 10000,
			"Calls to each provider in a second."),
		settingsfile.Duration("machines.providerTimeout", &s.Machines.ProviderTimeout, 20*time.Second, 100*time.Millisecond, 25*time.Second,
			"Time a provider has to create, get or delete an instance."),
		settingsfile.Duration("machines.notFoundSettle", &s.Machines.NotFoundSettle, 30*time.Second, time.Second, time.Hour,
			"Time an instance must be unknown to its provider, with a silent agent, to count as gone."),
		settingsfile.Duration("machines.notFoundTimeout", &s.Machines.NotFoundTimeout, 5*time.Minute, time.Second, duration.Day,
			"Time after which a terminating Machine's unknown instance counts as gone, whatever still reports."),
		settingsfile.Duration("machines.orphanGracePeriod", &s.Machines.OrphanGracePeriod, 10*time.Minute, time.Second, 30*duration.Day,
			"Time an instance may have no Machine before it is deleted."),

		settingsfile.Duration("mirrors.debounce", &s.Mirrors.Debounce, 500*time.Millisecond, 0, time.Hour,
			"Time an object must stand still before it is copied."),
		settingsfile.Duration("mirrors.maxDelay", &s.Mirrors.MaxDelay, 10*time.Second, 0, time.Hour,
			"Time after which an object that keeps changing is copied anyway."),

		settingsfile.Bool("signals.allowLinkLocal", &s.Signals.AllowLinkLocal, false,
			"Let Signals connect to link-local addresses, where clouds serve a node's credentials."),
	})
}

var schema settingsfile.Schema[Settings] = (*Settings).keys

// Default returns the settings that apply when there is no file.
func Default() Settings { return schema.Default() }

// Load reads the file at path over the defaults. Its error lists every problem, one a line.
func Load(path string) (Settings, error) { return schema.Load(path) }

// Parse is Load for content that is already in memory. Its errors give name as the file.
func Parse(name string, data []byte) (Settings, error) { return schema.Parse(name, data) }

// YAML returns every setting, defaults included, in a form that Load reads back.
func (s Settings) YAML() []byte {
	return s.keys().YAML()
}

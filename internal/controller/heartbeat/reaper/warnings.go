package reaper

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/heartbeat"
	"github.com/holdfast-operator/holdfast/internal/kube/status"
	"github.com/holdfast-operator/holdfast/internal/settings"
	"github.com/holdfast-operator/holdfast/internal/text/duration"
)

// warningsOf returns each way in which a run may not do what its policy's author meant.
func warningsOf(run *run, scanInterval time.Duration) (warnings []status.State) {
	warn := func(reason, format string, args ...any) {
		warnings = append(warnings, status.State{True: true, Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	statusOnly, notSeen := run.index.doubts()
	if names := chosen(run.source.Names, statusOnly); names != nil {
		warn(heartbeat.ReasonStatusOnly, "Only the status counts in %s, for some or all objects, because its lastUpdateTime or lastProbeTime "+
			"has not been seen to advance regularly. If that time is a heartbeat, name it as the field, "+
			`as in .status.conditions[?(@.type=="TYPE")].lastUpdateTime`, strings.Join(names, " and "))
	}
	var types []string
	for _, c := range chosen(run.policy.Spec.Heartbeat.Unhealthy, notSeen) {
		types = append(types, c.Type)
	}
	if types != nil {
		warn(heartbeat.ReasonConditionNotSeen, "No matched object has had a condition of type %s. Check the spelling, and that its reporter is running",
			strings.Join(slices.Compact(types), " or "))
	}
	if scanInterval > run.timing.StaleAfter/2 {
		warn(heartbeat.ReasonScanIntervalTooLong, "The scan interval (watchers.heartbeat.interval, %s) is more than half of staleAfter (%s), "+
			"so marks and deletions come late and a short outage may go unnoticed. Lower the interval, or raise staleAfter",
			duration.Format(scanInterval), run.policy.Spec.StaleAfter)
	}
	return warnings
}

// rateWarning explains why nothing is deleted when the policies share so few scans that each restarts its timing.
func rateWarning(scans settings.Watcher, policies int) []status.State {
	maxGap := 2*scans.Interval + scans.Timeout
	if scans.Rate == 0 || float64(policies)/scans.Rate <= maxGap.Seconds() {
		return nil
	}
	return []status.State{{True: true, Reason: heartbeat.ReasonScanRateTooLow, Message: fmt.Sprintf(
		"Under watchers.heartbeat.rate, scans are more than %s apart. Each restarts the timing, which holds off deletions. "+
			"Raise the rate to at least %d scans in %s", duration.Format(maxGap), policies, duration.Format(scans.Interval))}}
}

// chosen returns the items whose bits are set.
func chosen[T any](items []T, bits uint64) (some []T) {
	for i, item := range items {
		if bits&(1<<i) != 0 {
			some = append(some, item)
		}
	}
	return some
}

// summarize returns the Warning condition, which has the first warning's reason and all their messages.
func summarize(warnings []status.State) status.State {
	if len(warnings) == 0 {
		return status.State{Reason: heartbeat.ReasonNoWarnings, Message: "There is nothing to warn of"}
	}
	all := warnings[0]
	for _, warning := range warnings[1:] {
		all.Message += ". " + warning.Message
	}
	return all
}

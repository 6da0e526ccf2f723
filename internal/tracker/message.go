package tracker

import (
	"fmt"
	"strings"
	"time"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/tracker/extendcommand"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	maxNameBytes = 96
	// maxPodBytes fits any namespace and name, so that the command that a warning gives always works.
	maxPodBytes = 63 + 1 + 253
)

// message ends its lines with CR LF, because an editor leaves the terminal in raw mode.
func message(w trackerapi.Warning) string {
	return "\r\nholdfast: " + strings.Join(sentences(w), "\r\nholdfast: ") + "\r\n"
}

func sentences(w trackerapi.Warning) []string {
	// An older operator names neither the pod nor the time.
	pod, extend := "this pod", "for more time, run `holdfast extend` on this pod from outside it."
	if namespace, podName, found := strings.Cut(word(w.Pod, maxPodBytes), "/"); found {
		pod = "pod " + namespace + "/" + podName
		extend = fmt.Sprintf("for more time, run `holdfast extend %s -n %s --by 30m` from outside the pod.", podName, namespace)
	}
	const inside = "or run this inside it: " + extendcommand.Shell
	left, at := "time left: "+(time.Duration(w.SecondsLeft)*time.Second).String(), ""
	if !w.Deadline.IsZero() {
		clock := w.Deadline.UTC().Format("15:04:05 UTC on 2 Jan")
		left, at = left+", until "+clock, " at "+clock
	}
	wants, removed := request(w, pod), "evicted"
	if w.Cause != "" {
		removed = "deleted"
	}

	switch w.Kind {
	case trackerapi.WarnReturned:
		return []string{
			wants, "the drain has come back, so this deadline stays even if the node is uncordoned.",
			left + ". The pod can then be evicted at any moment, so save your work.", extend, inside,
		}
	case trackerapi.WarnMaxHold:
		return []string{pod + " has been held for as long as max-hold allows.", left + ". The pod can then be evicted at any moment, so save your work.", extend, inside}
	case trackerapi.WarnExpired:
		return []string{"the hold on " + pod + " ended" + at + ". It can be " + removed + " at any moment, so save your work."}
	case trackerapi.WarnCancelled:
		return []string{"the deadline for " + pod + " is cancelled, and nothing is waiting to remove it."}
	case trackerapi.WarnEvicting:
		return []string{pod + " is being " + removed + " by " + remover(w) + at + ", and this terminal will close."}
	case trackerapi.WarnUpdatePending:
		return []string{"the rollout of " + name(w.RequestedBy) + " is waiting for " + pod + ".", "there is no deadline. The pod is replaced once the work in it ends."}
	}
	return []string{wants, left + ". The pod will then be " + removed + ", so save your work.", extend, inside}
}

// request is the sentence that says who wants the pod.
func request(w trackerapi.Warning, pod string) string {
	switch w.Cause {
	case "":
		return fmt.Sprintf("a drain of node %s wants %s, requested by %s.", name(w.Node), pod, name(w.RequestedBy))
	case trackerapi.CauseRollout, trackerapi.CauseScaleDown, trackerapi.CauseParentDeleted:
		return remover(w) + " wants " + pod + "."
	}
	return "a delete by " + remover(w) + " wants " + pod + "."
}

// remover names the person or the change that removes the pod.
func remover(w trackerapi.Warning) string {
	by := name(w.RequestedBy)
	switch w.Cause {
	case trackerapi.CauseRollout:
		return "a rollout of " + by
	case trackerapi.CauseScaleDown:
		return "a scale-down of " + by
	case trackerapi.CauseParentDeleted:
		return "the deletion of " + by
	}
	return by
}

func name(s string) string { return word(s, maxNameBytes) }

// word reduces s to one word, so that a caller cannot write sentences of its own. It does not refuse an
// odd name, since that would cost people their warning.
func word(s string, limit int) string {
	if s = plaintext.Line(s, limit); s == "" {
		return "(unknown)"
	}
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("@.:/_+=#-", r) {
			return r
		}
		return '?'
	}, s)
}

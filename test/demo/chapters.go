package main

import (
	"context"
	"fmt"
	"slices"
)

// A chapter shows one feature. It runs in a namespace of its own name and relies on
// no other chapter.
type chapter struct {
	name, title string
	steps       func(*scene) []step
}

// A step does something, or waits until it has happened, and says what it saw.
type step func(context.Context) error

var chapters = []chapter{
	{"hold", "A pod cannot be evicted while someone is logged in", holdChapter},
	{"deletes", "One label makes a Deployment's rollout and a delete wait for a pod in use", deletesChapter},
	{"rollout", "A StatefulSet is updated around a pod in use, and finishes after logout", rolloutChapter},
	{"heartbeat", "A dead object is deleted, but a silent fleet is not", heartbeatChapter},
	{"signal", "An outside API taints a node, its outage changes nothing, and the taint is undone", signalChapter},
	{"machines", "A dead machine is replaced, and a deleted set leaves nothing behind", machinesChapter},
	{"mirror", "An object is lost, and its state comes back", mirrorChapter},
}

func chooseChapters(names []string) ([]chapter, error) {
	for _, name := range names {
		if !slices.ContainsFunc(chapters, func(c chapter) bool { return c.name == name }) {
			return nil, fmt.Errorf("there is no chapter %q", name)
		}
	}
	return slices.DeleteFunc(slices.Clone(chapters), func(c chapter) bool {
		return len(names) > 0 && !slices.Contains(names, c.name)
	}), nil
}

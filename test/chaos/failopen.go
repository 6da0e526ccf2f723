package main

import (
	"context"
	"strings"
)

// webhookFailures is the API server's own account of the deletes that it let through because the webhook did not
// answer. It changes with each of those, and with a restart, which loses the count.
type webhookFailures string

func (w *world) webhookFailures(ctx context.Context) (failures webhookFailures, err error) {
	err = await(ctx, "the API server's metrics", func(ctx context.Context) error {
		metrics, err := w.clientset.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return err
		}
		failures = failuresIn(string(metrics))
		return unless(failures != "", "they do not say when it started")
	})
	return failures, err
}

func failuresIn(metrics string) (failures webhookFailures) {
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, "process_start_time_seconds ") ||
			strings.HasPrefix(line, `apiserver_admission_webhook_fail_open_count{name="deletion.holdfast.dev"`) {
			failures += webhookFailures(line)
		}
	}
	return failures
}

// excuse reports whether the API server may have deleted l's pod without the webhook, and notes that in l.
func (s *logins) excuse(ctx context.Context, l *login) bool {
	if before := l.failuresBefore.Load(); before != nil && !l.excused.Load() {
		if now, err := s.webhookFailures(ctx); err == nil && now != *before {
			l.excused.Store(true)
		}
	}
	return l.excused.Load()
}

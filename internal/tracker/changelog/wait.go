package changelog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

const (
	maxRequestBytes = 1 << 10
	// replyTime is what a request may take beyond its wait, for a last scan and the reply.
	replyTime = 10 * time.Second
)

var errOtherRun = errors.New("the cursor is not of this run of the tracker")

// Handler answers trackerapi.NodeChangesPath. scan must lead to a call of Record, or fail. Waiting requests end with
// serving, since a server's shutdown would wait for them.
func (l *Log) Handler(serving context.Context, scan func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request trackerapi.ChangesRequest
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&request); err != nil {
			http.Error(w, "bad request: "+err.Error(), http.StatusBadRequest)
			return
		}
		interval := seconds(request.IntervalSeconds, trackerapi.MinScanInterval, keepFollowed)
		wait := seconds(request.WaitSeconds, 0, trackerapi.MaxWait)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(wait + replyTime)) // Only a test's recorder has none.
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()

		switch changes, err := l.wait(ctx, request.Since, interval, wait, scan); {
		case errors.Is(err, errOtherRun):
			http.Error(w, err.Error(), http.StatusGone)
		case ctx.Err() != nil:
			http.Error(w, "the tracker is stopping", http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(changes)
		}
	}
}

func seconds(value float64, least, most time.Duration) time.Duration {
	return time.Duration(min(max(value, least.Seconds()), most.Seconds()) * float64(time.Second))
}

// wait scans whenever nobody else has for an interval. It answers "no change" only while scans keep up with that.
func (l *Log) wait(ctx context.Context, since trackerapi.Cursor, interval, wait time.Duration, scan func(context.Context) error) (trackerapi.NodeChanges, error) {
	end := time.Now().Add(wait)
	for {
		changes, scanned, changed := l.since(since.Scan)
		switch now, due := time.Now(), scanned.Add(interval); {
		case since.Run != changes.Cursor.Run || since.Scan > changes.Cursor.Scan:
			return changes, errOtherRun
		case len(changes.Pods) > 0 && now.Sub(scanned) < interval/2:
			return changes, nil
		case len(changes.Pods) > 0 || !now.Before(due): // The operator pauses after a change, so it must get the later ones too.
			if err := scan(ctx); err != nil {
				return changes, fmt.Errorf("cannot scan for terminals: %w", err)
			}
		case !now.Before(end):
			return changes, nil
		default:
			select {
			case <-changed:
			case <-time.After(min(due.Sub(now), end.Sub(now))):
			case <-ctx.Done():
				return changes, ctx.Err()
			}
		}
	}
}

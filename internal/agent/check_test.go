package agent

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProbes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/500")
		w.WriteHeader(code)
	}))
	defer server.Close()
	address := server.Listener.Addr().String()
	for _, passing := range []Check{{HTTP: server.URL + "/200"}, {HTTP: server.URL + "/302"}, {TCP: address}, {Command: []string{"true"}}} {
		assert.NoError(t, passing.probe(t.Context()), "%+v", passing)
	}
	assert.EqualError(t, Check{HTTP: server.URL + "/503"}.probe(t.Context()), "HTTP 503")
	assert.ErrorContains(t, Check{Command: []string{"/no/such/program"}}.probe(t.Context()), "no such file")
	err := Check{HTTP: server.URL + "/?key=secret"}.probe(t.Context())
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "secret")
	server.Close()
	assert.ErrorContains(t, Check{TCP: address}.probe(t.Context()), "refused")
}

func TestThresholdsCountResultsInARow(t *testing.T) {
	for results, want := range map[string]string{
		"++--+---+-++": "UTTTTTTFFFFT",
		"-++":          "FFT",
	} {
		synctest.Test(t, func(t *testing.T) {
			b, next := newConditionSet([]string{"A"}, quiet), 0
			check := Check{Name: "A", Interval: time.Second, Timeout: time.Second, SuccessThreshold: 2, FailureThreshold: 3}
			go check.run(t.Context(), func(context.Context) error {
				if next++; results[next-1] == '-' {
					return errors.New("down")
				}
				return nil
			}, b)
			var got strings.Builder
			for wait := time.Second / 2; got.Len() < len(results); wait = time.Second {
				time.Sleep(wait)
				got.WriteByte(b.status("A")[0])
			}
			assert.Equal(t, want, got.String(), results)
		})
	}
}

func TestAProbeThatCannotBeKilledFailsAndIsNotMultiplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, stuck := newConditionSet([]string{"A"}, quiet), make(chan struct{})
		var started atomic.Int32
		check := Check{Name: "A", Interval: time.Second, Timeout: time.Second, SuccessThreshold: 1, FailureThreshold: 3}
		go check.run(t.Context(), func(context.Context) error {
			if started.Add(1) == 2 {
				<-stuck
			}
			return nil
		}, b)
		time.Sleep(time.Minute)
		assert.Equal(t, statusFalse, b.stamp()[0].Status)
		assert.EqualValues(t, 2, started.Load())
		close(stuck)
		time.Sleep(2 * time.Second)
		assert.Equal(t, statusTrue, b.status("A"))
	})
}

// Package mock plays the database service. It allows ten calls a second, lists in bulk and has an event stream.
package mock

import (
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast-operator/holdfast/docs/example/internal/cloud"
)

const creationTime = 2 * time.Second

// API is the service's HTTP handler.
type API struct {
	routes *http.ServeMux
	quota  *rate.Limiter

	mu        sync.Mutex
	databases map[string]cloud.Database
	streams   map[chan cloud.Database]bool
	calls     Calls
}

// Calls counts what the API was asked.
type Calls struct{ Answered, Refused, Created, Duplicates int }

// New returns a service with no databases.
func New() *API {
	a := &API{
		routes: http.NewServeMux(), quota: rate.NewLimiter(10, 10),
		databases: map[string]cloud.Database{}, streams: map[chan cloud.Database]bool{},
	}
	a.routes.HandleFunc("GET /databases", a.list)
	a.routes.HandleFunc("GET /databases/{id}", a.get)
	a.routes.HandleFunc("POST /databases/{id}", a.create)
	a.routes.HandleFunc("PUT /databases/{id}/{phase}", func(_ http.ResponseWriter, r *http.Request) {
		a.Change(cloud.Database{ID: r.PathValue("id"), Phase: r.PathValue("phase")}, true)
	})
	a.routes.HandleFunc("GET /events", a.events)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	allowed := a.quota.Allow()
	if allowed {
		a.calls.Answered++
	} else {
		a.calls.Refused++
	}
	a.mu.Unlock()
	if !allowed {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	a.routes.ServeHTTP(w, r)
}

// Calls returns the counts since it was last called.
func (a *API) Calls() (calls Calls) {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls, a.calls = a.calls, Calls{}
	return calls
}

// Change stores a database, or deletes it if that is its phase. The event is lost unless announce is set.
func (a *API) Change(db cloud.Database, announce bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.change(db, announce)
}

func (a *API) change(db cloud.Database, announce bool) {
	if a.databases[db.ID] = db; db.Phase == cloud.Deleted {
		delete(a.databases, db.ID)
	}
	if !announce {
		return
	}
	for stream := range a.streams {
		select {
		case stream <- db:
		default: // A slow reader loses events.
		}
	}
}

func (a *API) list(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	all := maps.Clone(a.databases)
	a.mu.Unlock()
	_ = json.NewEncoder(w).Encode(all)
}

func (a *API) get(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	db, exists := a.databases[r.PathValue("id")]
	a.mu.Unlock()
	if !exists {
		w.Header().Set("Error-Code", "NoSuchDatabase")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_ = json.NewEncoder(w).Encode(db)
}

func (a *API) create(w http.ResponseWriter, r *http.Request) {
	db := cloud.Database{ID: r.PathValue("id"), Phase: cloud.Creating}
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, exists := a.databases[db.ID]; exists {
		a.calls.Duplicates++
		w.WriteHeader(http.StatusConflict)
		return
	}
	a.calls.Created++
	a.change(db, true)
	time.AfterFunc(creationTime, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.databases[db.ID] == db {
			a.change(cloud.Database{ID: db.ID, Phase: cloud.Ready}, true)
		}
	})
	_ = json.NewEncoder(w).Encode(db)
}

// events writes one line of JSON for each change.
func (a *API) events(w http.ResponseWriter, r *http.Request) {
	stream := make(chan cloud.Database, 256)
	a.mu.Lock()
	a.streams[stream] = true
	a.mu.Unlock()
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.streams, stream)
	}()
	for http.NewResponseController(w).Flush() == nil {
		select {
		case db := <-stream:
			_ = json.NewEncoder(w).Encode(db)
		case <-r.Context().Done():
			return
		}
	}
}

package tracker

import (
	"net/http"

	"github.com/holdfast-operator/holdfast/internal/text/work"
	"github.com/holdfast-operator/holdfast/internal/tracker/trackerapi"
)

// status fails if the sidecar is blind and found nobody, unless the caller reads Status.Blind. An older
// operator would take the empty list for an idle pod. The body is the same either way.
func (s *Sidecar) status(w http.ResponseWriter, r *http.Request) {
	if query := r.URL.Query(); query.Has(trackerapi.WorkParameter) {
		list, err := work.Known(query.Get(trackerapi.WorkParameter))
		if err != nil {
			http.Error(w, "bad "+trackerapi.WorkParameter+": "+err.Error(), http.StatusBadRequest)
			return
		}
		s.ask(list)
	}
	found, ok := s.fresh(w, r)
	if !ok {
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if found.Status.Blind != "" && len(found.Status.Sessions) == 0 && r.Header.Get(trackerapi.ReadsBlindHeader) == "" {
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = w.Write(found.body)
}

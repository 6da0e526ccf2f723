package providerapi

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// NewHandler serves p. token is called for each request; while it returns "", every request is refused.
// p sees only clusters and UIDs that pass ValidKey, and a Config that is nil or a JSON object.
func NewHandler(p Provider, token func() string) http.Handler {
	const instances = "/v1/clusters/{cluster}/instances"
	mux := http.NewServeMux()
	mux.Handle("PUT "+instances+"/{uid}", onInstance(func(r *http.Request, cluster, uid string) (Instance, error) {
		request, err := readCreate(r, uid)
		if err != nil {
			return Instance{}, err
		}
		instance, err := p.Create(r.Context(), cluster, request)
		if err != nil {
			return Instance{}, publicError(err, request.Credential.Token)
		}
		return instance, nil
	}))
	mux.Handle("GET "+instances+"/{uid}", onInstance(func(r *http.Request, cluster, uid string) (Instance, error) {
		return p.Get(r.Context(), cluster, uid)
	}))
	mux.Handle("DELETE "+instances+"/{uid}", onInstance(func(r *http.Request, cluster, uid string) (Instance, error) {
		return p.Delete(r.Context(), cluster, uid)
	}))
	mux.Handle("GET "+instances, onCluster(func(r *http.Request, cluster string) (Page, error) {
		pageToken := r.URL.Query().Get("pageToken")
		if len(pageToken) > maxPageToken {
			return Page{}, Errorf(CodeInvalid, "pageToken is longer than %d bytes", maxPageToken)
		}
		page, err := p.List(r.Context(), cluster, pageToken)
		if page.Instances == nil {
			page.Instances = []Instance{}
		}
		return page, err
	}))
	// An unknown path gets the mux's plain 404, which a client does not take for a missing instance.
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !authorized(r, token()) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, Errorf(CodeUnauthorized, "the bearer token is missing or wrong"))
			return
		}
		mux.ServeHTTP(w, r)
	}), maxRequest)
}

// authorized compares digests, so that the time taken does not tell the token's length either.
func authorized(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(given))
	return subtle.ConstantTimeCompare(want[:], got[:]) == 1 && token != "" && strings.EqualFold(scheme, "Bearer")
}

func onCluster[T Instance | Page](call func(r *http.Request, cluster string) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		cluster := r.PathValue("cluster")
		if err := checkKey("cluster", cluster); err != nil {
			writeError(w, err)
			return
		}
		reply, err := call(r, cluster)
		if err != nil {
			writeError(w, err)
			return
		}
		write(w, http.StatusOK, reply)
	}
}

func onInstance(call func(r *http.Request, cluster, uid string) (Instance, error)) http.HandlerFunc {
	return onCluster(func(r *http.Request, cluster string) (Instance, error) {
		uid := r.PathValue("uid")
		if err := checkKey("Machine UID", uid); err != nil {
			return Instance{}, err
		}
		return call(r, cluster, uid)
	})
}

func readCreate(r *http.Request, uid string) (CreateRequest, error) {
	var request CreateRequest
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return request, Errorf(CodeInvalid, "the request is larger than %d MiB", maxRequest>>20)
	}
	if err != nil {
		// Not Invalid, which would tell the caller never to try again.
		return request, Errorf(CodeInternal, "the request did not arrive whole")
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return request, Errorf(CodeInvalid, "the body is not a create request: %v", err)
	}
	if request.Machine.UID != uid {
		return request, Errorf(CodeInvalid, "machine.uid differs from the UID in the path")
	}
	if err := request.Machine.check(); err != nil {
		return request, Errorf(CodeInvalid, "%v", err)
	}
	if string(request.Config) == "null" {
		request.Config = nil
	}
	if request.Config != nil && !bytes.HasPrefix(request.Config, []byte("{")) {
		return request, Errorf(CodeInvalid, "config must be an object")
	}
	return request, nil
}

// publicError returns a copy of err that may be shown to a Machine's author.
func publicError(err error, secrets ...string) *Error {
	failure := Error{Code: CodeInternal, Message: err.Error()}
	if typed, ok := errors.AsType[*Error](err); ok {
		failure = *typed
	}
	failure.Message = scrub(failure.Message, secrets...)
	return &failure
}

func writeError(w http.ResponseWriter, err error) {
	failure := publicError(err)
	if _, known := statuses[failure.Code]; !known {
		failure.Code = CodeInternal
	}
	if failure.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt(int64((failure.RetryAfter+time.Second-1)/time.Second), 10))
	}
	write(w, statuses[failure.Code], *failure)
}

func write[T Instance | Page | Error](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

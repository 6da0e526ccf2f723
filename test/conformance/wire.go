package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	namespace    = "holdfast-conformance"
	secretPrefix = "conformance-secret-"
	callTimeout  = 2 * time.Minute
)

type object = map[string]any

type instance struct {
	ID      string `json:"id"`
	Machine struct {
		UID       string `json:"uid"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"machine"`
	State      string   `json:"state"`
	ProviderID string   `json:"providerID"`
	Addresses  []string `json:"addresses"`
}

type reply struct {
	request string
	status  int
	body    []byte
}

func newUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func machineName(uid string) string { return "m-" + uid }

func listPath(cluster string) string { return "/v1/clusters/" + cluster + "/instances" }

func instancePath(cluster, uid string) string { return listPath(cluster) + "/" + uid }

// createBody has a new token each time, as the operator's has, and a field from a later version.
func (s *suite) createBody(uid string, config json.RawMessage) []byte {
	request := object{
		"machine": object{"uid": uid, "namespace": namespace, "name": machineName(uid)},
		"credential": object{
			"server": s.server, "ca": s.ca, "token": secretPrefix + rand.Text(), "machineUID": uid,
			"serviceAccount": object{"namespace": "holdfast-system", "name": "holdfast-agent-" + uid},
			"machine":        object{"namespace": namespace, "name": machineName(uid)},
		},
		"addedLater": true,
	}
	if len(config) > 0 {
		request["config"] = config
	}
	body, _ := json.Marshal(request) // a config that is not JSON leaves it empty, and the provider says so
	return body
}

func (s *suite) send(ctx context.Context, method, path, token string, body []byte) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	r := reply{request: method + " " + path}
	req, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	if method == http.MethodPut {
		req.Header.Set("Content-Type", "application/json")
		parts := strings.Split(path, "/")
		s.mu.Lock()
		s.asked[[2]string{parts[3], parts[5]}] = true
		s.mu.Unlock()
	}
	client := *s.Client
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return r, err
	}
	defer func() { _ = resp.Body.Close() }()
	r.status = resp.StatusCode
	if r.body, err = io.ReadAll(io.LimitReader(resp.Body, 8<<20)); err != nil {
		return r, err
	}
	if bytes.Contains(r.body, []byte(secretPrefix)) {
		return r, fmt.Errorf("%s: the answer holds an agent's token", r.request)
	}
	return r, nil
}

func (r reply) wrong(format string, args ...any) error {
	return fmt.Errorf("%s: %s; got HTTP %d %.300q", r.request, fmt.Sprintf(format, args...), r.status, r.body)
}

// hasKeys is needed because package json matches keys in any case.
func hasKeys(content []byte, keys ...string) bool {
	var fields map[string]json.RawMessage
	return json.Unmarshal(content, &fields) == nil && !slices.ContainsFunc(keys, func(key string) bool { return fields[key] == nil })
}

func (r reply) parse(content []byte) (instance, error) {
	var i instance
	switch {
	case json.Unmarshal(content, &i) != nil || !hasKeys(content, "id", "machine", "state"):
		return i, r.wrong("want an instance with id, machine and state")
	case !slices.Contains([]string{"Pending", "Running", "Stopped", "Terminating", "Terminated"}, i.State):
		return i, r.wrong("%q is not a state", i.State)
	case i.ID == "" || len(i.ID) > 256 || len(i.ProviderID) > 512 || len(i.Addresses) > 16 ||
		slices.ContainsFunc(i.Addresses, func(a string) bool { return len(a) > 256 }):
		return i, r.wrong("id, providerID or addresses is outside its limits")
	case i.Machine.Namespace != namespace || i.Machine.Name != machineName(i.Machine.UID):
		return i, r.wrong("want the machine as it was given at create")
	}
	return i, nil
}

func (r reply) instance(uid string) (instance, error) {
	if r.status != http.StatusOK {
		return instance{}, r.wrong("want HTTP 200")
	}
	i, err := r.parse(r.body)
	if err == nil && i.Machine.UID != uid {
		err = r.wrong("want the instance of Machine %s", uid)
	}
	return i, err
}

// call makes a request that has to succeed.
func (s *suite) call(ctx context.Context, method, cluster, uid string) (instance, error) {
	var body []byte
	if method == http.MethodPut {
		body = s.createBody(uid, s.Config)
	}
	r, err := s.send(ctx, method, instancePath(cluster, uid), s.Token, body)
	if err != nil {
		return instance{}, err
	}
	return r.instance(uid)
}

// refused makes a request that has to fail.
func (s *suite) refused(ctx context.Context, method, path, token string, body []byte, status int, code string) error {
	r, err := s.send(ctx, method, path, token, body)
	if err != nil {
		return err
	}
	var failure struct{ Code, Message string }
	if r.status != status || !hasKeys(r.body, "code", "message") || json.Unmarshal(r.body, &failure) != nil ||
		failure.Code != code || failure.Message == "" {
		return r.wrong("want HTTP %d with the code %s and a message", status, code)
	}
	return nil
}

func (s *suite) absent(ctx context.Context, method, cluster, uid string) error {
	return s.refused(ctx, method, instancePath(cluster, uid), s.Token, nil, http.StatusNotFound, "NotFound")
}

// live returns the Machine's UID for the ID of each listed instance that is not Terminated.
func (s *suite) live(ctx context.Context, cluster string) (map[string]string, error) {
	found, seen := map[string]string{}, map[string]bool{}
	for query := ""; ; {
		r, err := s.send(ctx, http.MethodGet, listPath(cluster)+query, s.Token, nil)
		if err != nil {
			return nil, err
		}
		var page struct {
			Instances     []json.RawMessage
			NextPageToken string
		}
		if r.status != http.StatusOK || !hasKeys(r.body, "instances") || json.Unmarshal(r.body, &page) != nil || page.Instances == nil {
			return nil, r.wrong(`want HTTP 200 with a list of "instances", even an empty one`)
		}
		for _, content := range page.Instances {
			i, err := r.parse(content)
			if err != nil {
				return nil, err
			}
			if found[i.ID] = i.Machine.UID; i.State == "Terminated" {
				delete(found, i.ID)
			}
		}
		if page.NextPageToken == "" {
			return found, nil
		}
		if seen[page.NextPageToken] || len(seen) == 10_000 {
			return nil, r.wrong("the pages never end")
		}
		seen[page.NextPageToken] = true
		query = "?pageToken=" + url.QueryEscape(page.NextPageToken)
	}
}

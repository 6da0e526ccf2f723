package trackerclient

import (
	"bytes"
	"context"
	"net/http"
	"strings"
)

// AppRequest is a call to a pod's own application.
type AppRequest struct {
	URL string
	// Authorization, if set, is the header of that name.
	Authorization string
	// JSON, if set, makes the call a POST.
	JSON []byte
}

// AppReply is an answer of any status.
type AppReply struct {
	// URL has no query, which may hold a token. Errors leave that out too.
	URL    string
	Status int
	Body   []byte
}

// App calls an application, and reads up to 64 KiB of its answer.
func (c *Client) App(ctx context.Context, r AppRequest) (AppReply, error) {
	url, _, _ := strings.Cut(r.URL, "?")
	method := http.MethodGet
	if r.JSON != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, r.URL, bytes.NewReader(r.JSON))
	if err != nil {
		return AppReply{}, err
	}
	if r.JSON != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if r.Authorization != "" {
		request.Header.Set("Authorization", r.Authorization)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return AppReply{}, noAnswer(ctx, url, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := c.read(ctx, url, response.Body, maxSmallReply)
	if err != nil {
		return AppReply{}, err
	}
	return AppReply{URL: url, Status: response.StatusCode, Body: body}, nil
}

// Err is a StatusError unless the status is 2xx.
func (r AppReply) Err() error {
	if r.Status/100 == 2 {
		return nil
	}
	return &StatusError{URL: r.URL, Code: r.Status}
}

// WrongFormat is the error for a reply that says something else than it should.
func (r AppReply) WrongFormat(err error) error { return wrongFormat(r.URL, err) }

// Package cloud is the client of a made-up database service. It stands for a vendor's SDK, and so knows nothing
// of holdfast.
package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The phases of a database. Only an event has Deleted.
const (
	Creating = "Creating"
	Ready    = "Ready"
	Deleted  = "Deleted"
)

// ErrNotFound says that there is no such database.
var ErrNotFound = errors.New("no such database")

// QuotaError says that the client has made too many calls.
type QuotaError struct{ Wait time.Duration }

func (*QuotaError) Error() string { return "the quota is used up" }

// Database is the body of each answer, event and webhook.
type Database struct {
	ID    string `json:"id"`
	Phase string `json:"phase"`
}

// Client calls the service at URL.
type Client struct {
	URL  string
	HTTP *http.Client
}

// Get returns one database, or ErrNotFound.
func (c *Client) Get(ctx context.Context, id string) (db Database, err error) {
	err = c.call(ctx, http.MethodGet, "/databases/"+url.PathEscape(id), func(body *json.Decoder) error { return body.Decode(&db) })
	return db, err
}

// Create makes a database, and fails if it exists.
func (c *Client) Create(ctx context.Context, id string) (db Database, err error) {
	err = c.call(ctx, http.MethodPost, "/databases/"+url.PathEscape(id), func(body *json.Decoder) error { return body.Decode(&db) })
	return db, err
}

// List returns every database, by ID.
func (c *Client) List(ctx context.Context) (all map[string]Database, err error) {
	err = c.call(ctx, http.MethodGet, "/databases", func(body *json.Decoder) error { return body.Decode(&all) })
	return all, err
}

// Subscribe calls changed for each event until ctx ends. It reconnects when the stream breaks, and the events of
// that time are lost.
func (c *Client) Subscribe(ctx context.Context, changed func(Database)) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_ = c.call(ctx, http.MethodGet, "/events", func(body *json.Decoder) error {
			for {
				var db Database
				if err := body.Decode(&db); err != nil {
					return err
				}
				changed(db)
			}
		})
	}, time.Second)
	return nil
}

func (c *Client) call(ctx context.Context, method, path string, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, nil)
	if err != nil {
		return err
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusOK:
		return read(json.NewDecoder(response.Body))
	case response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return &QuotaError{Wait: time.Duration(seconds) * time.Second}
	// Without the header, a 404 comes from a wrong URL or a proxy, and says nothing about the database.
	case response.StatusCode == http.StatusNotFound && response.Header.Get("Error-Code") == "NoSuchDatabase":
		return ErrNotFound
	}
	return fmt.Errorf("%s %s: %s", method, path, response.Status)
}

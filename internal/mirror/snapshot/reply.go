package snapshot

import (
	"errors"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errUnexpectedReply = errors.New("the reply is not what was asked for: check the kubeconfig's server, and any proxy before it")

// checkReply is needed because client-go decodes any JSON object, or a Status of success, into an
// empty object of the kind that it expected.
func checkReply(got metav1.Object, name string) error {
	if got.GetName() != name || got.GetResourceVersion() == "" {
		return errUnexpectedReply
	}
	return nil
}

// maxReplyBytes is above a page of metadata in which every snapshot has all the parts and Secrets it may.
const maxReplyBytes = 16 << 20

// limitedReplies keeps a broken destination, or a proxy before it, from filling the operator's memory.
type limitedReplies struct{ next http.RoundTripper }

func (l limitedReplies) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	}
	return resp, err
}

// WrappedRoundTripper lets client-go find the connections to close.
func (l limitedReplies) WrappedRoundTripper() http.RoundTripper { return l.next }

// abridged shortens an error, since a decoder's quotes the whole of a reply that it cannot read.
type abridged struct{ error }

func (a abridged) Error() string { return fmt.Sprintf("%.1000s", a.error.Error()) }

func (a abridged) Unwrap() error { return a.error }

package podcache

import (
	"context"
	"errors"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// One object may take over a megabyte until it is trimmed, so a safe page is small. But etcd counts all the remaining
// keys for each page, and 150,000 pods would then take minutes. So pages grow while their replies stay small.
const (
	safePageSize, largestPageSize = 50, 3200
	maxPageBytes                  = 16 << 20
)

var errPageTooLarge = errors.New("the page is too large, and will be read in smaller ones")

// pageMeter counts the bytes of one page's reply.
type pageMeter struct {
	read    int
	limited bool
}

type pageMeterKey struct{}

func (m *pageMeter) exceeded() bool { return m.limited && m.read > maxPageBytes }

// growingPages chooses the size of each page of one list. Without MeterPages, they stay at the safe size.
func growingPages(list pager.ListPageFunc) pager.ListPageFunc {
	size := int64(safePageSize)
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		for {
			meter := &pageMeter{limited: size > safePageSize}
			options.Limit = size
			page, err := list(context.WithValue(ctx, pageMeterKey{}, meter), options)
			if meter.exceeded() {
				size = safePageSize
				continue
			}
			if meter.read > 0 && meter.read < maxPageBytes/4 {
				size = min(2*size, largestPageSize)
			}
			return page, err
		}
	}
}

// MeterPages wraps the transport of the caches' client, so that they can list in large pages.
func MeterPages(next http.RoundTripper) http.RoundTripper { return meteredTransport{next} }

type meteredTransport struct{ next http.RoundTripper }

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if meter, ok := request.Context().Value(pageMeterKey{}).(*pageMeter); ok && err == nil {
		response.Body = meteredBody{response.Body, meter}
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connections.
func (t meteredTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

type meteredBody struct {
	io.ReadCloser
	meter *pageMeter
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.meter.read += n; b.meter.exceeded() {
		return n, errPageTooLarge
	}
	return n, err
}

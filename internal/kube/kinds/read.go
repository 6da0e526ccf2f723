package kinds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// largeFrom is the size of JSON from which objects are decoded one at a time. Decoded, one that is made
// of small maps takes 40 times its size, so a few at once would exceed the operator's memory.
const largeFrom = 32 << 10

var errNotAList = errors.New("the reply is not a list")

// Read gets an object live and hands it to use, which must not block, and must keep little of it.
func (c *Client) Read(ctx context.Context, kind Kind, key types.NamespacedName, use func(*unstructured.Unstructured) error) error {
	result := c.getIn(kind, key.Namespace).Name(key.Name).Do(ctx)
	if err := result.Error(); err != nil {
		return fmt.Errorf("read %s %s: %w", kind.Name, key.Name, err)
	}
	data, _ := result.Raw() // Error has the same error, with the server's own message.
	return c.decode(data, use)
}

func (c *Client) getIn(kind Kind, namespace string) *rest.Request {
	return c.get(kind.Resource.GroupVersion()).NamespaceIfScoped(namespace, namespace != "").Resource(kind.Resource.Resource)
}

func (c *Client) decode(data []byte, use func(*unstructured.Unstructured) error) error {
	if len(data) >= largeFrom {
		c.decoding.Lock()
		defer c.decoding.Unlock()
	}
	obj := &unstructured.Unstructured{}
	// The decoder's message could quote a Secret.
	if kubejson.Unmarshal(data, &obj.Object) != nil || obj.GetName() == "" {
		return errors.New("the reply is not an object")
	}
	return use(obj)
}

// whole lists and watches whole objects.
type whole struct {
	client    *Client
	kind      Kind
	namespace string
	pageSize  int64
}

// list holds one object at a time, where the dynamic client would hold the whole page, decoded twice.
func (w whole) list(ctx context.Context, options metav1.ListOptions, each func(*unstructured.Unstructured)) (metav1.ListMeta, error) {
	body, err := w.client.getIn(w.kind, w.namespace).Param("limit", strconv.FormatInt(min(options.Limit, w.pageSize), 10)).
		Param("labelSelector", options.LabelSelector).Param("continue", options.Continue).Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	return readList(body, func(item []byte) error {
		return w.client.decode(item, func(obj *unstructured.Unstructured) error {
			each(obj)
			return nil
		})
	})
}

func (w whole) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return w.client.Objects.Resource(w.kind.Resource).Namespace(w.namespace).Watch(ctx, options)
}

// readList fails unless it has read a whole list, since whatever a list lacks is taken to be deleted.
func readList(body io.Reader, each func(item []byte) error) (meta metav1.ListMeta, err error) {
	decoder := json.NewDecoder(body)
	if err := expect(decoder, '{'); err != nil {
		return meta, err
	}
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = decoder.Decode(&meta)
		case key == "items":
			err = readItems(decoder, each)
		default:
			err = decoder.Decode(&json.RawMessage{})
		}
		if err != nil {
			return meta, err
		}
	}
	if err = expect(decoder, '}'); err == nil && meta.ResourceVersion == "" {
		err = errNotAList
	}
	return meta, err
}

func readItems(decoder *json.Decoder, each func(item []byte) error) error {
	if token, err := decoder.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return errNotAList
	}
	for item := (json.RawMessage{}); decoder.More(); {
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		if err := each(item); err != nil {
			return err
		}
	}
	return expect(decoder, ']')
}

func expect(decoder *json.Decoder, want json.Delim) error {
	token, err := decoder.Token()
	if err == nil && token != want {
		return errNotAList
	}
	return err
}

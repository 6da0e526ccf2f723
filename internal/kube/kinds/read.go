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

// Each lists the objects in a namespace, or all, live. use is under the same rules as for Read.
func (c *Client) Each(ctx context.Context, kind Kind, namespace string, use func(*unstructured.Unstructured)) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := c.wholeObjects(kind, pageSize).list(ctx, namespace, options, use)
		if options.Continue = page.Continue; err != nil || options.Continue == "" {
			return err
		}
	}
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

// listWatcher is how a Feed reads the objects of a namespace. list calls each for the objects of one page.
type listWatcher struct {
	list  func(ctx context.Context, namespace string, options metav1.ListOptions, each func(*unstructured.Unstructured)) (metav1.ListMeta, error)
	watch func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error)
}

// wholeObjects decodes a list one object at a time. The dynamic client would hold the whole page, decoded twice.
func (c *Client) wholeObjects(kind Kind, maxPage int64) listWatcher {
	return listWatcher{
		list: func(ctx context.Context, namespace string, options metav1.ListOptions, each func(*unstructured.Unstructured)) (metav1.ListMeta, error) {
			body, err := c.getIn(kind, namespace).Param("limit", strconv.FormatInt(min(options.Limit, maxPage), 10)).
				Param("labelSelector", options.LabelSelector).Param("continue", options.Continue).Stream(ctx)
			if err != nil {
				return metav1.ListMeta{}, err
			}
			defer body.Close()
			return readList(body, func(item []byte) error {
				return c.decode(item, func(obj *unstructured.Unstructured) error {
					each(obj)
					return nil
				})
			})
		},
		watch: func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error) {
			return c.Objects.Resource(kind.Resource).Namespace(namespace).Watch(ctx, options)
		},
	}
}

// versionsOnly asks the API server for metadata alone.
func (c *Client) versionsOnly(kind Kind) listWatcher {
	return listWatcher{
		list: func(ctx context.Context, namespace string, options metav1.ListOptions, each func(*unstructured.Unstructured)) (metav1.ListMeta, error) {
			page, err := c.Metadata.Resource(kind.Resource).Namespace(namespace).List(ctx, options)
			if err != nil {
				return metav1.ListMeta{}, err
			}
			for i := range page.Items {
				each(versionOf(&page.Items[i]))
			}
			return page.ListMeta, nil
		},
		watch: func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error) {
			return c.Metadata.Resource(kind.Resource).Namespace(namespace).Watch(ctx, options)
		},
	}
}

func versionOf(meta *metav1.PartialObjectMetadata) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetNamespace(meta.Namespace)
	obj.SetName(meta.Name)
	obj.SetResourceVersion(meta.ResourceVersion)
	return obj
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

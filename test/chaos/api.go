package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// apply retries, since a kind may be too new to be served.
func (w *world) apply(ctx context.Context, manifest string) error {
	return await(ctx, "a manifest to apply", func(ctx context.Context) error {
		_, err := command(ctx, manifest, "kubectl", "apply", "--server-side", "-f", "-")
		return err
	})
}

// create retries, and fills obj in even if the reply to an earlier try was lost.
func (w *world) create(ctx context.Context, obj client.Object) error {
	return await(ctx, "the creation of "+obj.GetName(), func(ctx context.Context) error {
		err := w.api.Create(ctx, obj)
		if apierrors.IsAlreadyExists(err) {
			return w.api.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		}
		return err
	})
}

func (w *world) patch(ctx context.Context, obj client.Object, format string, args ...any) error {
	return w.api.Patch(ctx, obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))
}

func (w *world) awaitPatch(ctx context.Context, obj client.Object, format string, args ...any) error {
	return await(ctx, "a change to "+obj.GetName(), func(ctx context.Context) error { return w.patch(ctx, obj, format, args...) })
}

// isGone is false for the 404 of an API server that is starting and does not know the kind yet, which names no object.
func isGone(err error, name string) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && strings.Contains(err.Error(), fmt.Sprintf("%q", name))
}

func key(name string) client.ObjectKey { return client.ObjectKey{Namespace: namespace, Name: name} }

func object(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"namespace": namespace, "name": name},
	}}
}

func readManifest(path string, into client.Object) error {
	manifest, err := os.ReadFile(path)
	return errors.Join(err, yaml.UnmarshalStrict(manifest, into))
}

func command(ctx context.Context, input, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, stderr.String())
	}
	return string(out), nil
}

package apiclient

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-operator/holdfast/internal/cli/output"
)

const completionTimeout = 5 * time.Second

// Completion turns a lookup into a shell completion that stays silent on errors, and gives up after five seconds.
func (f *Flags) Completion(lookup func(ctx context.Context, c *Client, args []string, typed string) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		// Discovery takes no context.
		f.overrides.Timeout = completionTimeout.String()
		c, err := f.Connect(cmd)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		c.stderr = io.Discard
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		words, _ := lookup(ctx, c, args, typed)
		return Matching(words, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// Matching keeps the words that start with typed and are safe to put on a command line.
func Matching(words []string, typed string) []string {
	return slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, typed) || output.Command(word) != word
	})
}

// Names lists the names of the objects of one kind.
func (c *Client) Names(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]string, error) {
	objects, err := c.Metadata(ctx, kind, namespace, "")
	names := make([]string, len(objects))
	for i := range objects {
		names[i] = objects[i].Name
	}
	return names, err
}

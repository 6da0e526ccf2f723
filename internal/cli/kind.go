package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-operator/holdfast/internal/cli/apiclient"
)

// kinds is what status and why know, in the order of status's tables. To add one, describe it in
// a file of its own and name it here.
var kinds = kindSet{
	podKind,
	nodeKind,
	deploymentKind,
	statefulSetKind,
	daemonSetKind,
	setKind,
	machineKind,
	providerKind,
	policyKind,
	markedKind,
	mirrorKind,
	signalKind,
}

// stateNotObserved is the state of one of our resources whose latest edit the operator has not acted on.
const stateNotObserved = "NotObserved"

// kind is a sort of object that commands can name.
type kind struct {
	gvk schema.GroupVersionKind
	// aliases are the plural and short names. The lower-case kind is always accepted.
	aliases       []string
	clusterScoped bool
	// mixed is set if the rows are of several kinds, and so are named KIND/NAME already.
	mixed bool
	// workload is set if the rows are those of the object's pods.
	workload bool

	// columns follow NAMESPACE and NAME in status, and wideColumns follow those under -o wide.
	columns, wideColumns []string
	// list returns status's rows, or is nil. It reads with Client.Read, which is all that --watch needs.
	// If name is set it returns that object alone.
	list lister
	// why explains one object, or is nil.
	why func(ctx context.Context, c *apiclient.Client, name string) (explanation, error)
}

// row is one object in status.
type row struct {
	namespace, name string
	// item is what -o json prints: a struct with the fields kind and name, and no value that changes with time alone.
	item any
	// cells returns the kind's columns and wideColumns.
	cells func(now time.Time) []string
	// pod is set in the row of a pod, unless it says nothing of whether the operator is running.
	pod *corev1.Pod
}

type lister func(ctx context.Context, c *apiclient.Client, q apiclient.Query, name string) ([]row, error)

// listOf returns the lister of a kind that has one row for each object. empty is that kind's list.
func listOf[T client.Object, I interface{ cells(time.Time) []string }](empty client.ObjectList, describe func(T) I) lister {
	return func(ctx context.Context, c *apiclient.Client, q apiclient.Query, name string) (rows []row, err error) {
		list := empty.DeepCopyObject().(client.ObjectList)
		if err := c.Read(ctx, list, q.Named(name)); err != nil {
			return nil, err
		}
		objects, err := meta.ExtractList(list)
		for _, object := range objects {
			obj := object.(T)
			item := describe(obj)
			rows = append(rows, row{obj.GetNamespace(), obj.GetName(), item, item.cells, nil})
		}
		return rows, err
	}
}

func (k *kind) String() string { return strings.ToLower(k.gvk.Kind) }

// rowKind is the kind of the rows that list returns.
func (k *kind) rowKind() *kind {
	if k.workload {
		return podKind
	}
	return k
}

// ref is an object that arguments name. With no name it stands for all of its kind.
type ref struct {
	kind *kind
	name string
}

type kindSet []*kind

func (s kindSet) where(keep func(*kind) bool) kindSet {
	return slices.DeleteFunc(slices.Clone(s), func(k *kind) bool { return !keep(k) })
}

func (s kindSet) find(word string) *kind {
	word = strings.ToLower(word)
	for _, k := range s {
		short, qualifier, _ := strings.Cut(word, ".")
		inGroup := slices.Contains([]string{"", k.gvk.Group, k.gvk.Version + "." + k.gvk.Group}, qualifier)
		if inGroup && (short == k.String() || slices.Contains(k.aliases, short)) {
			return k
		}
	}
	return nil
}

func (s kindSet) names() []string {
	names := make([]string, len(s))
	for i, k := range s {
		names[i] = k.String()
	}
	return names
}

// parse reads "KIND", "KIND NAME..." and "KIND/NAME...". A bare NAME is of the set's first kind.
func (s kindSet) parse(args []string) ([]ref, error) {
	implied, spelled := s[0], false
	if len(args) > 0 && s.find(args[0]) != nil {
		implied, spelled, args = s.find(args[0]), true, args[1:]
		if len(args) == 0 {
			return []ref{{kind: implied}}, nil
		}
	} else if len(args) > 0 && kinds.where(func(k *kind) bool { return !k.workload }).find(args[0]) != nil {
		// A workload's kind is left out, because "deploy" is a likely name for a pod.
		return nil, s.unsupported(args[0])
	}
	var refs []ref
	for _, arg := range args {
		r := ref{implied, arg}
		if word, name, found := strings.Cut(arg, "/"); found {
			if spelled {
				return nil, fmt.Errorf("the kind is given twice: write %q alone", arg)
			}
			if r = (ref{s.find(word), name}); r.kind == nil {
				return nil, s.unsupported(word)
			}
		}
		if len(validation.IsDNS1123Subdomain(r.name)) > 0 {
			return nil, fmt.Errorf("%q is not a valid %s name", r.name, r.kind)
		}
		if !slices.Contains(refs, r) {
			refs = append(refs, r)
		}
	}
	return refs, nil
}

func (s kindSet) unsupported(word string) error {
	return fmt.Errorf("this command does not take the kind %q: use %s", word, strings.Join(s.names(), " or "))
}

// parseNamed is parse for a command that needs at least one name.
func (s kindSet) parseNamed(args []string) ([]ref, error) {
	refs, err := s.parse(args)
	if err == nil && (len(refs) == 0 || refs[0].name == "") {
		err = fmt.Errorf("name an object, as in %s/NAME", strings.Join(s.names(), "/NAME or "))
	}
	return refs, err
}

// parseOne is parse for a command that needs exactly one name.
func (s kindSet) parseOne(args []string) (ref, error) {
	refs, err := s.parseNamed(args)
	if err != nil {
		return ref{}, err
	}
	if len(refs) > 1 {
		return ref{}, fmt.Errorf("name one object, as in %s/NAME, not %d", strings.Join(s.names(), "/NAME or "), len(refs))
	}
	return refs[0], nil
}

// complete offers kinds and live names for the arguments that parse reads.
func (s kindSet) complete(ctx context.Context, c *apiclient.Client, args []string, typed string) ([]string, error) {
	k, prefix := s[0], ""
	var words []string
	switch word, _, slash := strings.Cut(typed, "/"); {
	case slash:
		k, prefix = s.find(word), word+"/"
	case len(args) > 0 && s.find(args[0]) != nil:
		k = s.find(args[0])
	case len(args) == 0:
		words = s.names()
	}
	if k == nil || k.mixed {
		return nil, nil
	}
	names, err := c.Names(ctx, k.gvk, c.Namespace)
	for _, name := range names {
		if !slices.Contains(args, prefix+name) {
			words = append(words, prefix+name)
		}
	}
	return words, err
}

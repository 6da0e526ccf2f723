package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubejson "k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
	"github.com/holdfast-operator/holdfast/internal/cli/output"
	"github.com/holdfast-operator/holdfast/internal/signal"
	"github.com/holdfast-operator/holdfast/internal/signal/source"
	"github.com/holdfast-operator/holdfast/internal/text/textfile"
)

// signalTrial is `holdfast signal test`.
type signalTrial struct {
	cmd      *cobra.Command
	bodyFile string
	reply    source.Reply
	now      time.Time
}

func newSignalTest() *cobra.Command {
	t := signalTrial{now: time.Now()}
	var at string
	t.cmd = &cobra.Command{
		Use:   "test FILE",
		Short: "Print what the Signals in a file would select, with no cluster and no request",
		Example: `  holdfast signal test disk.yaml --body reply.json
  curl -s "$URL" | holdfast signal test disk.yaml --body -
  holdfast signal test freeze.yaml --at 2030-02-02T12:00:00Z`,
		Args: cobra.ExactArgs(1),
	}
	t.cmd.Flags().StringVar(&t.bodyFile, "body", "", "file with the body of a reply, or - for standard input")
	t.cmd.Flags().IntVar(&t.reply.Status, "status", http.StatusOK, "HTTP status of that reply")
	t.cmd.Flags().StringVar(&at, "at", "", "time to take for now, such as 2030-01-31T18:00:00Z")
	t.cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		if at != "" {
			if t.now, err = parseMoment(at, t.now); err != nil {
				return fmt.Errorf("--at: %w", err)
			}
		}
		signals, err := readSignals(args[0])
		if err != nil {
			return err
		}
		if err := t.readBody(); err != nil {
			return fmt.Errorf("--body: %w", err)
		}
		for _, s := range signals {
			if failure := t.try(s); failure != nil {
				err = errors.Join(err, fmt.Errorf("signal/%s: %w", s.Name, failure))
			}
		}
		return err
	}
	return t.cmd
}

func (t *signalTrial) readBody() error {
	body := t.cmd.InOrStdin()
	if t.bodyFile == "" {
		return nil
	} else if t.bodyFile != "-" {
		file, err := os.Open(t.bodyFile)
		if err != nil {
			return err
		}
		defer file.Close()
		body = file
	}
	data, err := io.ReadAll(io.LimitReader(body, source.MaxReplyBytes+1))
	if len(data) > source.MaxReplyBytes {
		return fmt.Errorf("it is larger than %d MiB, which the operator refuses", source.MaxReplyBytes>>20)
	}
	t.reply.Body = textfile.Decode(data)
	t.reply.ContentType = http.DetectContentType(t.reply.Body)
	return err
}

func (t *signalTrial) try(s v1alpha1.Signal) error {
	plan, err := signal.NewPlan(s.Name, s.Spec)
	if err != nil {
		return err
	}
	from, err := source.New(s.Spec, source.NewNetwork(nil, nil))
	if err != nil {
		return err
	}
	out := t.cmd.OutOrStdout()
	if from.Schedule != nil {
		opens, closes := from.Schedule.Window(t.now)
		window := fmt.Sprintf("from %s until %s", opens.Format(time.RFC3339), closes.Format(time.RFC3339))
		if t.now.Before(opens) {
			output.Linef(out, "signal/%s selects nothing. Its next window is %s.", s.Name, window)
			return nil
		}
		output.Linef(out, "signal/%s has a window open %s.", s.Name, window)
	} else if t.bodyFile == "" && !t.cmd.Flags().Changed("status") {
		return errors.New("it is valid; to see what it selects, save a reply from its URL and give that file to --body")
	}

	all, names, err := from.Select(t.cmd.Context(), t.reply, t.now)
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	switch {
	case err != nil:
		return fmt.Errorf("this would be Unknown, and effects would stay as they are: %w", err)
	case all:
		output.Linef(out, "signal/%s selects every %s in its target, for %s.", s.Name, plan.Target.Kind, plan.Effect)
	case len(names) == 0:
		output.Linef(out, "signal/%s selects nothing.", s.Name)
	default:
		output.Linef(out, "signal/%s selects %s of kind %s, for %s:", s.Name, output.Count(len(names), "name"), plan.Target.Kind, plan.Effect)
	}
	for _, name := range names {
		output.Linef(out, "  %s", name)
	}
	return nil
}

// strictSpec lacks the lenient decoder of a SignalSpec, so a misspelt field is an error, as it is for kubectl.
type strictSpec v1alpha1.SignalSpec

type signalManifest struct {
	v1alpha1.Signal
	Spec strictSpec `json:"spec"`
}

// readSignals skips a file's other manifests.
func readSignals(path string) (signals []v1alpha1.Signal, err error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	none := runtime.NewScheme()
	strict := kubejson.NewSerializerWithOptions(kubejson.DefaultMetaFactory, none, none, kubejson.SerializerOptions{Yaml: true, Strict: true})
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var kind metav1.TypeMeta
		var manifest signalManifest
		if err == nil {
			err = yaml.Unmarshal(document, &kind)
		}
		if err == nil && kind.GroupVersionKind() == signalKind.gvk {
			_, _, err = strict.Decode(document, nil, &manifest)
			if err == nil && len(validation.IsDNS1123Subdomain(manifest.Name)) > 0 {
				err = errors.New("metadata.name: use lower-case letters, digits, '-' and '.'")
			}
			manifest.Signal.Spec = v1alpha1.SignalSpec(manifest.Spec)
			signals = append(signals, manifest.Signal)
		}
		if err != nil {
			return nil, fmt.Errorf("%s, document %d: %w", path, number, err)
		}
	}
	if len(signals) == 0 {
		return nil, fmt.Errorf("%s has no manifest with kind: Signal and apiVersion: %s", path, v1alpha1.GroupVersion)
	}
	return signals, nil
}

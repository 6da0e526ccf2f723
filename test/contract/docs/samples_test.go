//go:build configtools

package docs

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/holdfast-operator/holdfast/test/rig/manual"
)

const sampleAdvice = `A yaml block is taken for a manifest, a part of a StatefulSet, a pod's spec or the operator's settings.
Commands go in a sh block. For anything else, have the page's script in test/contract/docs/scripts_test.go take the
block and compare it with what the product reads or prints.`

// check is for a block that is not commands, and that the page's script has not taken.
func (p *page) check(s manual.Sample) {
	p.Helper()
	p.Log(s)
	switch s.Language {
	case "yaml":
		p.write("sample.yaml", s.Text)
		out, err := p.shell.run(p.Context(), p.yamlCheck(s))
		assert.NoError(p, err, "%s\n%s\n%s", s, out, sampleAdvice)
	case "go":
		squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
		sources := testSources(p.T)
		for _, file := range []string{"docs/example/setup.go", "docs/example/reconciler.go"} { // The example's tests run these.
			sources[file] = read(p.T, file)
		}
		for _, code := range sources {
			if strings.Contains(squeeze(code), squeeze(s.Text)) {
				return
			}
		}
		p.Errorf("%s\nA go block must be an excerpt of a test, comments included. Put it in one, such as test/contract/docs/library_test.go.", s)
	default:
		p.Errorf("%s\nNothing checks this block.\n%s", s, sampleAdvice)
	}
}

// yamlCheck returns a command that fails unless the product accepts sample.yaml.
func (p *page) yamlCheck(s manual.Sample) string {
	const strictly = " --dry-run=server --warnings-as-errors"
	has := func(keys string) bool { return regexp.MustCompile(`(?m)^(` + keys + `):`).MatchString(s.Text) }
	switch {
	case has("apiVersion"):
		for _, namespace := range regexp.MustCompile(`namespace: ([a-z0-9-]+)`).FindAllStringSubmatch(s.Text, -1) {
			p.sh("kubectl get namespace %[1]s || kubectl create namespace %[1]s", namespace[1])
		}
		return "kubectl apply -f sample.yaml" + strictly
	case has("metadata|spec"):
		return "kubectl patch statefulset workbench --patch-file sample.yaml" + strictly
	case has("containers"):
		spec, err := yaml.ToJSON([]byte(s.Text))
		require.NoError(p, err, "%s", s)
		p.write("pod.json", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "sample"}, "spec": %s}`, spec))
		return "kubectl create -f pod.json" + strictly
	}
	return "holdfast config check sample.yaml"
}

// assertLike fails unless each field of the JSON sample is in what the product gave, with the same type.
func (p *page) assertLike(s manual.Sample, given string) {
	p.Helper()
	p.Log(s)
	fields := func(text string) []string {
		var document any
		require.NoError(p, json.Unmarshal([]byte(text), &document), "%s\n%s", s, text)
		return fieldsOf("", document)
	}
	assert.Subset(p, fields(given), fields(s.Text), "%s\nThe product gives %s", s, given)
}

// fieldsOf lists paths with their types. An item "..." stands for any.
func fieldsOf(path string, value any) []string {
	fields := []string{fmt.Sprintf("%s (%T)", path, value)}
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			fields = append(fields, fieldsOf(path+"."+key, field)...)
		}
	case []any:
		for _, item := range value {
			if item != "..." {
				fields = append(fields, fieldsOf(path+"[]", item)...)
			}
		}
	}
	return fields
}

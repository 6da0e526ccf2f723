package ec2

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/agent/agentapi"
	api "github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

const minimal = "images: [ami-1]\ninstanceTypes: [small, large]\n"

func TestABadPolicyNamesItsFault(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 "list launchTemplates",
		"images: [ami-1]":                  "list launchTemplates",
		minimal + "subnet: x":              `line 3: unknown key "subnet" (did you mean subnets?); allowed here`,
		minimal + "subnets: x":             "line 3: subnets: must be a list",
		minimal + "subnets: ['']":          "line 3: subnets[0]: is empty",
		minimal + "subnets:\n-\n- a":       "line 4: subnets[0]: is empty",
		minimal + "subnets:\n- a, b":       `line 4: subnets[0]: "a, b" must be one name`,
		minimal + "subnets: [“a”]":         "must be one name",
		minimal + "instanceProfile: ｅｄｇｅ":  "line 3: instanceProfile: \"ｅｄｇｅ\" must be one name",
		minimal + "images: [ami-2]":        "line 3: images: duplicate key",
		minimal + "credentialPath: a":      "absolute",
		minimal + "credentialOwner: ''":    "credentialOwner: is empty",
		minimal + "metadataHopLimit: 0":    "from 1 to 64",
		minimal + "metadataHopLimit: 1.5":  "from 1 to 64",
		minimal + "---\nsubnets: [a]":      "a second YAML document",
		minimal + "tags: {" + TagUID + "}": "reserved",
		minimal + "tags: {a: b, a: c}":     `tags["a"]: duplicate key`,
		minimal + "tags: {a: [b]}":         `tags["a"]: must be text`,

		minimal + "tags: {" + strings.Repeat("k", 128) + ": v}": "1 to 127 characters",
		minimal + "tags: {k: " + strings.Repeat("v", 257) + "}": "longer than 256 characters",
	} {
		_, err := ParsePolicy([]byte(content))
		assert.ErrorContains(t, err, want, content)
	}
}

func TestAPolicyReadsTheSameHoweverItIsSaved(t *testing.T) {
	const clean = minimal + "metadataHopLimit: 2\ntags: {centre: 0471, note: }\nsubnets:\ninstanceProfile:\nbootstrap: |\n  echo a\n  echo b\n"
	want := Policy{
		Images: []string{"ami-1"}, InstanceTypes: []string{"small", "large"}, MetadataHopLimit: 2, Tags: map[string]string{"centre": "0471", "note": ""},
		CredentialPath: "/var/lib/holdfast-agent/credential.json", CredentialOwner: "root", Bootstrap: "echo a\necho b\n",
	}
	for name, content := range map[string]string{
		"clean":          clean,
		"Windows":        "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"quoted number":  strings.Replace(clean, "Limit: 2", `Limit: "2"`, 1),
		"between dashes": "---\n# about\n---\n" + clean + "---\n",
	} {
		got, err := ParsePolicy([]byte(content))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestATenantChoosesOnlyWhatIsListed(t *testing.T) {
	policy, err := ParsePolicy([]byte(minimal))
	require.NoError(t, err)
	for config, want := range map[string]string{"": "small", `{}`: "small", `{"instanceType":"large"}`: "large"} {
		choice, err := policy.choose(json.RawMessage(config))
		require.NoError(t, err)
		assert.Equal(t, Choice{Image: "ami-1", InstanceType: want}, choice)
	}
	for config, want := range map[string]string{
		`{"instanceType":"huge"}`:  "one of small, large",
		`{"instanceType":null}`:    "one of small, large",
		`{"image":["ami-1"]}`:      "one of ami-1",
		`{"subnet":"subnet-1"}`:    "no choice of providerConfig.subnet",
		`{"InstanceType":"large"}`: `unknown key "InstanceType"`,
		`{"userData":"x"}`:         `unknown key "userData"`,
	} {
		_, err := policy.choose(json.RawMessage(config))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, api.CodeInvalid, api.CodeOf(err))
	}
}

func TestUserDataInstallsTheCredentialAsItIs(t *testing.T) {
	dir := t.TempDir()
	policy := Policy{
		CredentialPath: filepath.Join(dir, "it's new", "credential.json"), CredentialOwner: strconv.Itoa(os.Getuid()),
		Bootstrap: "echo started",
	}
	want := agentapi.Credential{Token: "t", CA: "a\nb", Machine: agentapi.Name{Name: `'"$(echo x)`}}
	script, err := policy.userData(want)
	require.NoError(t, err)
	shell := exec.Command("sh", "-c", string(script))
	shell.Dir = dir
	out, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "started\n", string(out))

	content, err := os.ReadFile(policy.CredentialPath)
	require.NoError(t, err)
	var got agentapi.Credential
	require.NoError(t, json.Unmarshal(content, &got))
	assert.Equal(t, want, got)
	info, err := os.Stat(policy.CredentialPath)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	_, err = policy.userData(agentapi.Credential{CA: strings.Repeat("x", 13<<10)})
	assert.ErrorContains(t, err, "16 KiB")
}

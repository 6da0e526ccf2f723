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

	"github.com/holdfast-operator/holdfast/internal/agentapi"
	api "github.com/holdfast-operator/holdfast/internal/providerapi"
)

const minimal = "images: [ami-1]\ninstanceTypes: [small, large]\n"

func TestABadPolicyNamesItsFault(t *testing.T) {
	for content, want := range map[string]string{
		"":                                 "list launchTemplates",
		"images: [ami-1]":                  "list launchTemplates",
		minimal + "subnet: x":              "field subnet not found",
		minimal + "subnets: ['']":          "empty entry",
		minimal + "credentialPath: a":      "absolute",
		minimal + "metadataHopLimit: 0":    "from 1 to 64",
		minimal + "---\nsubnets: [a]":      "more than one",
		minimal + "tags: {" + TagUID + "}": "reserved",
	} {
		_, err := ParsePolicy([]byte(content))
		assert.ErrorContains(t, err, want, content)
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

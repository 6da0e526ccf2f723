package ec2

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-operator/holdfast/internal/providerapi"
)

// EC2 allows 50 tags, of which the provider sets five.
const maxTags = 45

// Policy is the admin's file. It bounds what a Machine may ask for, and supplies all the rest.
type Policy struct {
	// A Machine may choose one value from each of these four. The first is the default.
	LaunchTemplates []string `yaml:"launchTemplates"`
	Images          []string `yaml:"images"`
	InstanceTypes   []string `yaml:"instanceTypes"`
	Subnets         []string `yaml:"subnets"`

	SecurityGroups   []string          `yaml:"securityGroups"`
	InstanceProfile  string            `yaml:"instanceProfile"`
	Tags             map[string]string `yaml:"tags"`
	MetadataHopLimit int32             `yaml:"metadataHopLimit"`
	// CredentialPath is where the agent's credential is written, and CredentialOwner whose it is.
	CredentialPath  string `yaml:"credentialPath"`
	CredentialOwner string `yaml:"credentialOwner"`
	// Bootstrap is shell that runs as root on first boot, once the credential is in place.
	Bootstrap string `yaml:"bootstrap"`
}

// Choice is what a Machine's config comes to. An empty field is left to the launch template or to EC2.
type Choice struct {
	LaunchTemplate, Image, InstanceType, Subnet string
}

// ParsePolicy reads YAML strictly, and fills in the defaults.
func ParsePolicy(content []byte) (Policy, error) {
	policy := Policy{
		MetadataHopLimit: 1,
		CredentialPath:   "/var/lib/holdfast-agent/credential.json",
		CredentialOwner:  "root",
		Bootstrap:        "systemctl enable holdfast-agent\nsystemctl restart --no-block holdfast-agent\n",
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(&policy); err != nil && !errors.Is(err, io.EOF) {
		return Policy{}, err
	}
	if !errors.Is(decoder.Decode(&yaml.Node{}), io.EOF) {
		return Policy{}, errors.New("there is more than one YAML document")
	}
	return policy, policy.check()
}

func (p Policy) check() error {
	switch {
	case len(p.LaunchTemplates) == 0 && (len(p.Images) == 0 || len(p.InstanceTypes) == 0):
		return errors.New("list launchTemplates, or both images and instanceTypes")
	case slices.Contains(slices.Concat(p.LaunchTemplates, p.Images, p.InstanceTypes, p.Subnets, p.SecurityGroups), ""):
		return errors.New("a list has an empty entry")
	case p.MetadataHopLimit < 1 || p.MetadataHopLimit > 64:
		return errors.New("metadataHopLimit must be from 1 to 64")
	case !path.IsAbs(p.CredentialPath) || strings.HasSuffix(p.CredentialPath, "/"):
		return errors.New("credentialPath must be the absolute path of a file")
	case p.CredentialOwner == "":
		return errors.New("credentialOwner is empty")
	case len(p.Bootstrap) > maxBootstrap:
		return fmt.Errorf("bootstrap is longer than %d KiB, and user data has to hold the credential too", maxBootstrap>>10)
	case len(p.Tags) > maxTags:
		return fmt.Errorf("there are more than %d tags", maxTags)
	}
	for tag := range p.Tags {
		if tag == "" || strings.HasPrefix(tag, "holdfast.dev/") || strings.HasPrefix(tag, "aws:") {
			return fmt.Errorf("the tag %q is reserved", tag)
		}
	}
	return nil
}

// choose returns only values from the policy's lists, whatever config holds.
func (p Policy) choose(config json.RawMessage) (Choice, error) {
	var asked map[string]json.RawMessage
	if len(config) > 0 && json.Unmarshal(config, &asked) != nil {
		return Choice{}, providerapi.Errorf(providerapi.CodeInvalid, "providerConfig must be an object")
	}
	var choice Choice
	for _, field := range []struct {
		key     string
		allowed []string
		chosen  *string
	}{
		{"launchTemplate", p.LaunchTemplates, &choice.LaunchTemplate},
		{"image", p.Images, &choice.Image},
		{"instanceType", p.InstanceTypes, &choice.InstanceType},
		{"subnet", p.Subnets, &choice.Subnet},
	} {
		raw, given := asked[field.key]
		delete(asked, field.key)
		switch {
		case given && len(field.allowed) == 0:
			return Choice{}, providerapi.Errorf(providerapi.CodeInvalid, "this provider offers no choice of providerConfig.%s: remove it", field.key)
		case given && (json.Unmarshal(raw, field.chosen) != nil || !slices.Contains(field.allowed, *field.chosen)):
			return Choice{}, providerapi.Errorf(providerapi.CodeInvalid, "providerConfig.%s must be one of %s", field.key, strings.Join(field.allowed, ", "))
		case !given && len(field.allowed) > 0:
			*field.chosen = field.allowed[0]
		}
	}
	if len(asked) > 0 {
		return Choice{}, providerapi.Errorf(providerapi.CodeInvalid,
			"providerConfig has the unknown key %.64q: the keys are launchTemplate, image, instanceType and subnet", slices.Sorted(maps.Keys(asked))[0])
	}
	return choice, nil
}

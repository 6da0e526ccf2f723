package ec2

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

// EC2's limits. It allows 50 tags, of which the provider sets five.
const (
	maxTags     = 45
	maxTagKey   = 127
	maxTagValue = 256
	maxHopLimit = 64
)

// Policy is the admin's file. It bounds what a Machine may ask for, and supplies all the rest.
type Policy struct {
	// A Machine may choose one value from each of these four. The first is the default.
	LaunchTemplates, Images, InstanceTypes, Subnets []string

	SecurityGroups   []string
	InstanceProfile  string
	Tags             map[string]string
	MetadataHopLimit int32
	// CredentialPath is where the agent's credential is written, and CredentialOwner whose it is.
	CredentialPath, CredentialOwner string
	// Bootstrap is shell that runs as root on first boot, once the credential is in place.
	Bootstrap string
}

// ParsePolicy reads YAML strictly, and fills in the defaults. It refuses what EC2 would refuse at every
// launch, as far as that can be told without asking.
func ParsePolicy(content []byte) (Policy, error) {
	p := Policy{
		MetadataHopLimit: 1,
		CredentialPath:   "/var/lib/holdfast-agent/credential.json",
		CredentialOwner:  "root",
		Bootstrap:        "systemctl enable holdfast-agent\nsystemctl restart --no-block holdfast-agent\n",
	}
	err := yamlfile.Read(content, yamlfile.Fields{
		"launchTemplates":  yamlfile.Words(&p.LaunchTemplates, checkName),
		"images":           yamlfile.Words(&p.Images, checkName),
		"instanceTypes":    yamlfile.Words(&p.InstanceTypes, checkName),
		"subnets":          yamlfile.Words(&p.Subnets, checkName),
		"securityGroups":   yamlfile.Words(&p.SecurityGroups, checkName),
		"instanceProfile":  yamlfile.Text(&p.InstanceProfile, checkASCII),
		"tags":             yamlfile.TextMap(&p.Tags, checkTagKey, checkTagValue),
		"metadataHopLimit": yamlfile.Count(&p.MetadataHopLimit, maxHopLimit),
		"credentialPath":   yamlfile.Text(&p.CredentialPath, checkPath),
		"credentialOwner":  yamlfile.Text(&p.CredentialOwner, checkOwner),
		"bootstrap":        yamlfile.Text(&p.Bootstrap, checkBootstrap),
	}.Read)
	switch {
	case err != nil:
		return Policy{}, err
	case len(p.LaunchTemplates) == 0 && (len(p.Images) == 0 || len(p.InstanceTypes) == 0):
		return Policy{}, errors.New("list launchTemplates, or both images and instanceTypes")
	case len(p.Tags) > maxTags:
		return Policy{}, fmt.Errorf("there are more than %d tags", maxTags)
	}
	return p, nil
}

func checkName(name string) error {
	switch {
	case name == "" || name == "~" || name == "null":
		return errors.New("is empty")
	case strings.Contains(name, ","):
		return fmt.Errorf("%.70q must be one name or ID: give each an item of its own", name)
	}
	return checkASCII(name)
}

func checkASCII(name string) error {
	if !plaintext.VisibleASCII(name) {
		return fmt.Errorf("%.70q must be one name or ID, in ASCII with no space", name)
	}
	return nil
}

func checkTagKey(key string) error {
	switch {
	case key == "" || utf8.RuneCountInString(key) > maxTagKey:
		return fmt.Errorf("the key of a tag must have 1 to %d characters", maxTagKey)
	case strings.HasPrefix(key, "holdfast.dev/") || strings.HasPrefix(key, "aws:"):
		return fmt.Errorf("the tag %q is reserved", key)
	}
	return nil
}

func checkTagValue(value string) error {
	if utf8.RuneCountInString(value) > maxTagValue {
		return fmt.Errorf("is longer than %d characters", maxTagValue)
	}
	return nil
}

func checkPath(name string) error {
	if !path.IsAbs(name) || strings.HasSuffix(name, "/") {
		return errors.New("must be the absolute path of a file")
	}
	return nil
}

func checkOwner(owner string) error {
	if owner == "" {
		return errors.New("is empty")
	}
	return nil
}

func checkBootstrap(script string) error {
	if len(script) > maxBootstrap {
		return fmt.Errorf("is longer than %d KiB, and user data has to hold the credential too", maxBootstrap>>10)
	}
	return nil
}

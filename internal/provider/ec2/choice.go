package ec2

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

// Choice is what a Machine's config comes to. An empty field is left to the launch template or to EC2.
type Choice struct {
	LaunchTemplate, Image, InstanceType, Subnet string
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

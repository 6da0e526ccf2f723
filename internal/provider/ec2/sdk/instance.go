//go:build !race

package sdk

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/holdfast-operator/holdfast/internal/provider/ec2"
	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

const maxName = 253

var states = map[types.InstanceStateName]providerapi.State{
	types.InstanceStateNamePending:      providerapi.StatePending,
	types.InstanceStateNameRunning:      providerapi.StateRunning,
	types.InstanceStateNameStopping:     providerapi.StateStopped,
	types.InstanceStateNameStopped:      providerapi.StateStopped,
	types.InstanceStateNameShuttingDown: providerapi.StateTerminating,
	types.InstanceStateNameTerminated:   providerapi.StateTerminated,
}

func state(id string, s *types.InstanceState) (providerapi.State, error) {
	if s == nil || states[s.Name] == "" {
		return "", fmt.Errorf("EC2 reports no known state for %s", id)
	}
	return states[s.Name], nil
}

func convert(from types.Instance) (instance providerapi.Instance, err error) {
	instance.ID = aws.ToString(from.InstanceId)
	// Tags can be edited, and one odd name must not spoil a whole listing.
	instance.Machine = providerapi.Machine{
		UID:       tag(from, ec2.TagUID),
		Namespace: plaintext.Line(tag(from, ec2.TagNamespace), maxName),
		Name:      plaintext.Line(tag(from, ec2.TagName), maxName),
	}
	if from.Placement != nil && aws.ToString(from.Placement.AvailabilityZone) != "" {
		instance.ProviderID = "aws:///" + *from.Placement.AvailabilityZone + "/" + instance.ID
	}
	for _, address := range []*string{from.PrivateIpAddress, from.PublicIpAddress, from.Ipv6Address, from.PrivateDnsName, from.PublicDnsName} {
		if aws.ToString(address) != "" {
			instance.Addresses = append(instance.Addresses, *address)
		}
	}
	instance.State, err = state(instance.ID, from.State)
	return instance, err
}

func tag(instance types.Instance, key string) string {
	for _, t := range instance.Tags {
		if aws.ToString(t.Key) == key {
			return aws.ToString(t.Value)
		}
	}
	return ""
}

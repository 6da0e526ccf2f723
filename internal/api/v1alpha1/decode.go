package v1alpha1

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// One object that cannot be decoded fails the list of its whole kind, and the API server stores values
// that Go's types do not hold: 1.0000000001 as an integer, 3000000000 as an int32, a time in lower case.
// So sets, Providers, policies, Signals, mirrors and snapshots decode field by field. A Machine is decoded at
// every heartbeat, and has only types that hold whatever is stored.

// Generation is a metadata.generation that decodes as zero if it is not a whole number.
type Generation int64

// UnmarshalJSON never fails.
func (g *Generation) UnmarshalJSON(data []byte) error {
	whole, _ := strconv.ParseInt(string(data), 10, 64)
	*g = Generation(whole)
	return nil
}

// UnmarshalJSON names in Unreadable the fields that it cannot decode.
func (s *MachineSetSpec) UnmarshalJSON(data []byte) error {
	type plain MachineSetSpec
	s.Unreadable = decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON names in Unreadable the fields that it cannot decode.
func (s *ProviderSpec) UnmarshalJSON(data []byte) error {
	type plain ProviderSpec
	s.Unreadable = decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON leaves out the fields that it cannot decode, which the operator then writes afresh.
func (s *MachineSetStatus) UnmarshalJSON(data []byte) error {
	type plain MachineSetStatus
	decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON leaves out the fields that it cannot decode, which the operator then writes afresh.
func (s *ProviderStatus) UnmarshalJSON(data []byte) error {
	type plain ProviderStatus
	decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON names in Unreadable the fields that it cannot decode.
func (s *HeartbeatPolicySpec) UnmarshalJSON(data []byte) error {
	type plain HeartbeatPolicySpec
	s.Unreadable = decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON leaves out the fields that it cannot decode, which the operator then writes afresh.
func (s *HeartbeatPolicyStatus) UnmarshalJSON(data []byte) error {
	type plain HeartbeatPolicyStatus
	decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON names in Unreadable the fields that it cannot decode.
func (s *SignalSpec) UnmarshalJSON(data []byte) error {
	type plain SignalSpec
	s.Unreadable = decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON leaves out the fields that it cannot decode, which the operator then writes afresh.
func (s *SignalStatus) UnmarshalJSON(data []byte) error {
	type plain SignalStatus
	decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON names in Unreadable the fields that it cannot decode.
func (s *StateMirrorSpec) UnmarshalJSON(data []byte) error {
	type plain StateMirrorSpec
	s.Unreadable = decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON leaves out the fields that it cannot decode, which the operator then writes afresh.
func (s *StateMirrorStatus) UnmarshalJSON(data []byte) error {
	type plain StateMirrorStatus
	decodeFields(data, (*plain)(s))
	return nil
}

// UnmarshalJSON leaves out the fields that it cannot decode, so that the snapshot counts as damaged and is rewritten.
// It fails on formatVersion, since a snapshot of unknown format may be a later release's and must be left as it is.
func (s *StateSnapshotSpec) UnmarshalJSON(data []byte) error {
	type plain StateSnapshotSpec
	if decodeFields(data, (*plain)(s)) == "" {
		return nil
	}
	var format struct {
		Version int32 `json:"formatVersion"`
	}
	return kjson.Unmarshal(data, &format)
}

// decodeFields decodes a JSON object, and returns the names of the fields that it had to leave at zero.
func decodeFields[T any](data []byte, into *T) (unreadable string) {
	if kjson.Unmarshal(data, into) == nil {
		return ""
	}
	*into = *new(T)
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil {
		return "every field"
	}
	var bad []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		// Tried on a copy first, since a failure can leave part of a value behind.
		one, err := json.Marshal(map[string]json.RawMessage{name: fields[name]})
		if err != nil || kjson.Unmarshal(one, new(T)) != nil || kjson.Unmarshal(one, into) != nil {
			bad = append(bad, name)
		}
	}
	return strings.Join(bad, ", ")
}

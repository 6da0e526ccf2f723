package ec2

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	api "github.com/holdfast-operator/holdfast/internal/provider/providerapi"
)

func FuzzPolicy(f *testing.F) {
	f.Add(minimal + "tags: {team: edge, Name: x}\nmetadataHopLimit: '2'\nbootstrap: |\n  true\n")
	f.Add("\uFEFF---\r\nlaunchTemplates: &a [lt-0123456789]\r\nsubnets: *a\r\n---\r\n")
	f.Add("tags: &a {\"\\e\": *a}")
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := ParsePolicy([]byte(text))
		if err != nil {
			require.NotContains(t, err.Error(), "\x1b", "the file's text reaches a terminal as text")
			return
		}
		launch, err := policy.launch("c", api.CreateRequest{Machine: api.Machine{UID: "u"}})
		if err != nil {
			require.ErrorContains(t, err, "user data")
			return
		}
		require.True(t, launch.LaunchTemplate != "" || (launch.Image != "" && launch.InstanceType != ""))
		require.Equal(t, []string{"c", "u"}, []string{launch.Tags[TagCluster], launch.Tags[TagUID]})
		require.LessOrEqual(t, len(launch.Tags), 50)
		for key, value := range launch.Tags {
			require.LessOrEqual(t, utf8.RuneCountInString(key), maxTagKey)
			require.LessOrEqual(t, utf8.RuneCountInString(value), maxTagValue)
		}
	})
}

func FuzzProviderConfig(f *testing.F) {
	for _, config := range []string{"", "null", `{"instanceType":"large"}`, `{"image":"ami-1","image":"ami-2"}`, `{"subnet":null}`, `{"\u001b":1}`, "[]"} {
		f.Add([]byte(config))
	}
	policy, err := ParsePolicy([]byte(minimal))
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, config []byte) {
		choice, err := policy.choose(config)
		if err != nil {
			require.Equal(t, api.CodeInvalid, api.CodeOf(err))
			require.NotContains(t, err.Error(), "\x1b")
			return
		}
		require.Contains(t, []Choice{{Image: "ami-1", InstanceType: "small"}, {Image: "ami-1", InstanceType: "large"}}, choice)
	})
}

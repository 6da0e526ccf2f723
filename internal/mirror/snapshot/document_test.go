package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/holdfast-operator/holdfast/internal/api/v1alpha1"
)

func TestEncodingInPiecesMatchesPlainJSON(t *testing.T) {
	packed, _, err := Pack(awkward)
	require.NoError(t, err)
	want, err := marshal(Document{Source: network, References: []Reference{{Object: awkward}, {Secret: "s"}}})
	require.NoError(t, err)
	got, err := Document{Source: network, References: []Reference{{Object: packed}, {Secret: "s"}}}.Encode()
	require.NoError(t, err)
	assert.Equal(t, string(want)+"\n", string(got))
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	names := map[string]bool{Name("other", network): true}
	for _, change := range []func(*v1alpha1.SnapshotSource){
		func(*v1alpha1.SnapshotSource) {},
		func(s *v1alpha1.SnapshotSource) { s.Cluster = "west" },
		func(s *v1alpha1.SnapshotSource) { s.APIVersion = "example.org/v1" },
		func(s *v1alpha1.SnapshotSource) { s.Kind = "Secret" },
		func(s *v1alpha1.SnapshotSource) { s.Namespace = "" },
		func(s *v1alpha1.SnapshotSource) { s.Name = "system:网络." },
	} {
		source := network
		change(&source)
		name := Name("networks", source)
		assert.Empty(t, validation.IsDNS1123Subdomain(name))
		assert.False(t, names[name] || isSecretName(name), name)
		names[name] = true
	}
}

func FuzzDecode(f *testing.F) {
	encoded, err := Document{Source: network, Fields: []Field{{Path: []string{"status"}, Value: awkward}}}.Encode()
	require.NoError(f, err)
	f.Add(encoded)
	f.Add([]byte(`{"fields": 1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		spec := v1alpha1.StateSnapshotSpec{Source: network, Size: int64(len(data)), Checksum: Checksum(data)}
		_, err := decode(spec, data)
		require.ErrorIs(t, err, ErrDamaged)

		// With a true checksum, the data reaches the parser.
		compressed, err := compress(data)
		require.NoError(t, err)
		document, err := decode(spec, compressed)
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		require.Equal(t, network, document.Source)
		_, err = document.Encode()
		require.NoError(t, err)
	})
}

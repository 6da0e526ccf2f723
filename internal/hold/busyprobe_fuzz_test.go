package hold_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/hold"
	"github.com/holdfast-operator/holdfast/internal/settings"
)

// A tenant writes the annotation, which must either be reported or name an address on the pod itself.
func FuzzBusyProbeAnnotation(f *testing.F) {
	for _, value := range []string{"8888/busy", " 8888 ", "1/a?b=%zz", "80@example.com/", "80//example.com/", "80/a\r\nb", ""} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		pod := podWith(text{hold.AnnotationBusyProbe: value})
		pod.Status.PodIP = "127.0.0.9"
		options := hold.OptionsFor(pod, hold.Membership{}, settings.Default())
		address, err := options.BusyProbe.URL(pod)
		require.NoError(t, err)
		if address == "" {
			require.Len(t, options.Problems, 1)
			return
		}
		parsed, err := url.Parse(address)
		require.NoError(t, err)
		require.Equal(t, "http://127.0.0.9", parsed.Scheme+"://"+parsed.Hostname())
		require.Nil(t, parsed.User)
	})
}

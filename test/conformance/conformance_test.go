package conformance_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-operator/holdfast/internal/provider/providerapi"
	"github.com/holdfast-operator/holdfast/test/conformance"
	"github.com/holdfast-operator/holdfast/test/rig/fakeprovider"
)

var (
	providerURL = flag.String("url", "", "the provider to check (default: one in memory)")
	tokenFile   = flag.String("token-file", "", "absolute path of the file with its token")
	caFile      = flag.String("ca-file", "", "absolute path of its authority, as PEM")
	config      = flag.String("config", "", "a providerConfig that it accepts, as JSON")
	badConfig   = flag.String("bad-config", "", "a providerConfig that it must refuse, as JSON")
	patience    = flag.Duration("patience", 5*time.Minute, "how long an instance may take to start or end")
)

func TestProvider(t *testing.T) {
	if *providerURL == "" {
		fake := fakeprovider.New()
		defer fake.Close()
		fake.SetPageSize(1)
		conformance.Run(t, conformance.Target{URL: fake.URL, Token: fake.Token})
		assert.Equal(t, 5, fake.TotalLaunches())
		assert.Zero(t, fake.Live())
		return
	}

	content, err := os.ReadFile(*tokenFile)
	require.NoError(t, err, "-token-file")
	token, err := providerapi.ParseToken(content)
	require.NoError(t, err, "-token-file")
	target := conformance.Target{
		URL: *providerURL, Token: token, Patience: *patience,
		Config: json.RawMessage(*config), BadConfig: json.RawMessage(*badConfig),
	}
	// The token is not sent anywhere that the operator would not send it.
	_, err = providerapi.NewClient(target.URL, target.Token, nil)
	require.NoError(t, err)
	for _, given := range []json.RawMessage{target.Config, target.BadConfig} {
		require.True(t, len(given) == 0 || json.Valid(given), "not JSON: %s", given)
	}
	if *caFile != "" {
		authority, err := os.ReadFile(*caFile)
		require.NoError(t, err, "-ca-file")
		roots := x509.NewCertPool()
		require.True(t, roots.AppendCertsFromPEM(authority), "-ca-file holds no certificate")
		target.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	}
	conformance.Run(t, target)
}

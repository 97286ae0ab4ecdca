package settings

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
)

func TestParseLaysADocumentOverTheDefaults(t *testing.T) {
	got, err := Parse([]byte(`{"selector": "a=b,c=d", "offboarding": {"gracePeriod": "3s"}}`))
	require.NoError(t, err)
	want := Default()
	want.Selector, want.Offboarding.GracePeriod.Duration = "a=b,c=d", 3*time.Second
	assert.Equal(t, want, got)
	assert.Equal(t, labels.Set{"a": "b", "c": "d"}, got.Labels())
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for document, says := range map[string]string{
		`wokers: 3`:                   `"wokers"`,
		`selector: ""`:                "must be key=value",
		`selector: "a in (b)"`:        "must be key=value",
		`mode: shards`:                "auto or provision-only",
		`workers: 0`:                  "workers",
		`pruner: {gracePeriod: "0s"}`: "pruner.gracePeriod",
	} {
		_, err := Parse([]byte(document))
		assert.ErrorContains(t, err, says)
	}
}

func TestTheSettingsThatEarlierChartsStoredAreRead(t *testing.T) {
	for _, release := range []string{"7ee9f10", "d5dae35"} {
		document, err := os.ReadFile("testdata/" + release + ".json")
		require.NoError(t, err)
		s := parsed(t, string(document))
		assert.True(t, s.Pruner.Enabled, release)
		assert.Equal(t, Default().Routes.MaxInFlight, s.Routes.MaxInFlight, release)
	}
	assert.Equal(t, 3, parsed(t, "{workers: 3, routes: {engine: stock}, pruner: {enabled: null}}").Workers)
}

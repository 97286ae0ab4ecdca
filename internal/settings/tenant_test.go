package settings

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var lastTenant = Tenant{MaxInFlight: 7, MaxCallsPerSecond: 8, MemoryCap: 64 << 20, Suspended: true}

func TestGoodAnnotations(t *testing.T) {
	got, faults := ReadTenant(map[string]string{
		MaxInFlightAnnotation: " 25 ", MaxCallsPerSecondAnnotation: "30", MemoryCapAnnotation: "0.5Gi", SuspendedAnnotation: "True", SuspendedReasonAnnotation: "The bill\nis unpaid.",
	}, lastTenant)
	assert.Empty(t, faults)
	assert.Equal(t, Tenant{MaxInFlight: 25, MaxCallsPerSecond: 30, MemoryCap: 512 << 20, Suspended: true, Reason: "The bill is unpaid."}, got)
	assert.Equal(t, "This namespace is suspended: The bill is unpaid.", got.Suspension())

	got, faults = ReadTenant(map[string]string{SuspendedReasonAnnotation: "left behind"}, lastTenant)
	assert.Empty(t, faults)
	assert.Zero(t, got, "a removed annotation overrides nothing")
}

func TestEachBadAnnotationIsNamedAndKeepsTheLastValue(t *testing.T) {
	for key, values := range map[string][]string{
		MaxInFlightAnnotation:       {"", "0", "-1", "1.5", "many", "99999999999999999999"},
		MaxCallsPerSecondAnnotation: {"", "0", "0.5", "10/s"},
		MemoryCapAnnotation:         {"", "256", "256m", "1Mi", "-1Gi", "256MB", "1e-2000000000", "99999999999T"},
		SuspendedAnnotation:         {"", "yes", "unpaid"},
	} {
		for _, value := range values {
			annotations := map[string]string{MaxInFlightAnnotation: "7", MaxCallsPerSecondAnnotation: "8", MemoryCapAnnotation: "64Mi", SuspendedAnnotation: "true"}
			annotations[key] = value

			got, faults := ReadTenant(annotations, lastTenant)

			assert.Equal(t, lastTenant, got, value)
			require.Len(t, faults, 1, value)
			assert.Contains(t, faults[0], key)
		}
	}
}

func TestAnyAnnotationsGiveUsableLimitsAndShortText(t *testing.T) {
	keys := rapid.SampledFrom([]string{MaxInFlightAnnotation, MaxCallsPerSecondAnnotation, MemoryCapAnnotation, SuspendedAnnotation, SuspendedReasonAnnotation})
	values := rapid.OneOf(rapid.StringN(0, 400, -1), rapid.StringMatching(`-?[0-9]{1,20}(\.[0-9]{1,4})?([kMGTE]i?|e-?[0-9]{1,10})?`), rapid.Just("true"))
	rapid.Check(t, func(t *rapid.T) {
		annotations := rapid.MapOf(keys, values).Draw(t, "annotations")

		got, faults := ReadTenant(annotations, lastTenant)

		again, _ := ReadTenant(annotations, got)
		require.Equal(t, got, again)
		require.GreaterOrEqual(t, got.MaxInFlight, 0)
		require.True(t, got.MemoryCap == 0 || got.MemoryCap >= minMemoryCap, got.MemoryCap)
		for _, text := range append(faults, got.Suspension()) {
			require.True(t, utf8.ValidString(text) && len(text) < 400 && !strings.Contains(text, "\n"), text)
		}
	})
}

package fission

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASpecThatCannotBeReadDoesNotBreakItsList(t *testing.T) {
	for spec, why := range map[string]string{
		`{"concurrency":"many","poolsize":"many"}`:              "cannot be read",
		`{"resources":{"limits":{"cpu":"a lot"}}}`:              "cannot be read",
		`{"other":"` + strings.Repeat("x", MaxSpecBytes) + `"}`: "over the limit of 128 KiB",
	} {
		list := []byte(`{"items":[{"spec":` + spec + `},{"spec":{"concurrency":2,"poolsize":2}}]}`)
		var functions List[FunctionSpec]
		require.NoError(t, json.Unmarshal(list, &functions))
		assert.Contains(t, functions.Items[0].Spec.Unreadable, why)
		assert.Equal(t, FunctionSpec{Concurrency: 2}, functions.Items[1].Spec)
		var environments List[EnvironmentSpec]
		require.NoError(t, json.Unmarshal(list, &environments))
		assert.Contains(t, environments.Items[0].Spec.Unreadable, why)
		assert.Equal(t, EnvironmentSpec{PoolSize: 2}, environments.Items[1].Spec)
	}
}

func TestAFunctionsTimeoutsHaveDefaultsAndBounds(t *testing.T) {
	const longest = math.MaxInt32 * time.Second
	for text, want := range map[string][]time.Duration{
		`{}`: {time.Minute, 2 * time.Minute, 2 * time.Minute},
		`{"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"container","SpecializationTimeout":300}}}`: {time.Minute, time.Minute, 5 * time.Minute},
		`{"functionTimeout":3,"idletimeout":0}`:                     {3 * time.Second, 5 * time.Second, 2 * time.Minute},
		`{"functionTimeout":-1,"idletimeout":-10000000000}`:         {time.Minute, 5 * time.Second, 2 * time.Minute},
		`{"functionTimeout":10000000000,"idletimeout":10000000000}`: {longest, longest, 2 * time.Minute},
	} {
		var spec FunctionSpec
		require.NoError(t, json.Unmarshal([]byte(text), &spec))
		assert.Equal(t, want, []time.Duration{spec.CallTimeout(), spec.IdleTimeout(), spec.SpecializationTimeout()}, text)
	}
}

func TestThePoolsSizeFollowsFissionsRules(t *testing.T) {
	for text, want := range map[string]int32{
		`{"version":2,"poolsize":7}`:                                           3,
		`{"version":3,"poolsize":7}`:                                           7,
		`{"version":3,"poolsize":-1}`:                                          0,
		`{"version":3,"poolsize":7,"allowedFunctionsPerContainer":"infinite"}`: 1,
	} {
		var spec EnvironmentSpec
		require.NoError(t, json.Unmarshal([]byte(text), &spec))
		assert.Equal(t, want, spec.PoolReplicas(), text)
	}
}

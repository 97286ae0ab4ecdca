package fission

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhyAFunctionCannotRun(t *testing.T) {
	exists := func(reference Reference) bool { return reference.Name == "there" }
	own, foreign := Reference{"a", "there"}, Reference{"b", "there"}
	for name, test := range map[string]struct {
		executor          string
		environment, code Reference
		pools             Pools
		want              string
	}{
		"all is there":              {"poolmgr", own, own, OwnPools, `^$`},
		"a container needs neither": {"container", Reference{}, Reference{"a", "gone"}, OwnPools, `^$`},
		"no Environment":            {"newdeploy", Reference{"a", "gone"}, own, OwnPools, `^Function f cannot run: its Environment gone does not exist in namespace a\. Create it, or correct spec.environment\.$`},
		"no Package":                {"poolmgr", own, Reference{"a", "gone"}, SharedPools, `^Function f cannot run: its Package gone does not exist`},
		"neither":                   {"poolmgr", Reference{"a", "gone"}, Reference{}, OwnPools, `Environment gone does not exist.* names no Package`},
		"no namespace":              {"poolmgr", Reference{Name: "there"}, own, OwnPools, `Set spec.environment.namespace to a\.$`},
		"a foreign pool":            {"poolmgr", foreign, own, OwnPools, `cannot run: its Environment there is in namespace b, .* Create the Environment in a`},
		"one that works for now":    {"poolmgr", foreign, own, OwnPoolsOnceMigrated, `will stop running when its namespace leaves Fission's own list`},
		"one that is also missing":  {"poolmgr", Reference{"b", "gone"}, own, OwnPoolsOnceMigrated, `cannot run: .* Create the Environment in a`},
		"one without shards":        {"poolmgr", foreign, own, SharedPools, `^$`},
		"newdeploy needs no pool":   {"newdeploy", foreign, own, OwnPools, `^$`},
	} {
		var function Function
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"metadata":{"namespace":"a","name":"f"},"spec":{
			"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":%q}},
			"environment":{"namespace":%q,"name":%q},"package":{"packageref":{"namespace":%q,"name":%q}}}}`,
			test.executor, test.environment.Namespace, test.environment.Name, test.code.Namespace, test.code.Name), &function))
		assert.Regexp(t, test.want, WhyCannotRun(&function, Inventory{HasEnvironment: exists, HasPackage: exists}, test.pools), name)
	}
}

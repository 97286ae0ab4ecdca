package onboarding

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

// tenantObjects is namespace "a". Its Function NAME needs the Environment "env" and the Package NAME-code.
type tenantObjects struct {
	*references
	functions map[string]*fission.Function
	others    map[string]bool
}

func newTenantObjects() *tenantObjects {
	o := &tenantObjects{functions: map[string]*fission.Function{}, others: map[string]bool{}}
	has := func(reference fission.Reference) bool { return o.others[reference.Name] }
	o.references = &references{faults: map[string]*faults{}, inventory: fission.Inventory{HasEnvironment: has, HasPackage: has}}
	o.functionsIn = func(string) (functions []*fission.Function) {
		for _, function := range o.functions {
			functions = append(functions, function)
		}
		return functions
	}
	o.synced.Store(true)
	return o
}

func (o *tenantObjects) createFunction(name string) {
	function := &fission.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}}
	function.Spec.Environment = fission.Reference{Namespace: "a", Name: "env"}
	function.Spec.Package.Reference.Reference = fission.Reference{Namespace: "a", Name: name + "-code"}
	o.functions[name] = function
	o.noteChange("a")
}

func (o *tenantObjects) create(name string) {
	o.others[name] = true
	o.noteChange("a")
}

// dueAfter reviews at once, as a change makes the role do, and again after the pause.
func (o *tenantObjects) dueAfter(pause time.Duration) []report.Warning {
	o.review("a", fission.OwnPools)
	time.Sleep(pause)
	due, _ := o.review("a", fission.OwnPools)
	return due
}

func TestObjectsAppliedTogetherInAnyOrderGetNoWarning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			o := newTenantObjects()
			steps := []func(){func() { o.create("env") }}
			for _, name := range []string{"f", "g", "h", "i"} {
				steps = append(steps, func() { o.createFunction(name) }, func() { o.create(name + "-code") })
			}
			for _, step := range rapid.Permutation(steps).Draw(t, "order") {
				step()
				require.Empty(t, o.dueAfter(time.Duration(rapid.Int64Range(0, int64(quietPeriod)-1).Draw(t, "pause"))))
			}
			require.Empty(t, o.dueAfter(time.Hour))
			require.Empty(t, o.faults)
		})
	})
}

func TestAFunctionThatStaysBrokenGetsAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newTenantObjects()
		o.create("f-code")
		o.createFunction("f")
		o.synced.Store(false)
		require.Empty(t, o.dueAfter(time.Hour), "the Environments may not have been listed yet")
		o.synced.Store(true)

		_, waiting := o.review("a", fission.OwnPools)
		require.True(t, waiting)
		due := o.dueAfter(quietPeriod)
		require.Len(t, due, 1)
		assert.Equal(t, "Function/f", due[0].About.Kind+"/"+due[0].About.Name)
		assert.Contains(t, due[0].Message, "its Environment env does not exist")

		o.create("unrelated")
		again, waiting := o.review("a", fission.OwnPools)
		assert.Equal(t, due, again)
		assert.False(t, waiting)

		o.create("env")
		assert.Empty(t, o.dueAfter(0))
	})
}

func TestABusyNamespaceGetsABoundedNumberOfWarningsInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newTenantObjects()
		for i := range maxFunctionWarnings + 20 {
			o.createFunction(fmt.Sprint("f", i))
		}
		var due []report.Warning
		for range longestWait / reviewInterval {
			require.Empty(t, due)
			o.create("unrelated")
			due = o.dueAfter(reviewInterval)
		}
		assert.Len(t, due, maxFunctionWarnings)
	})
}

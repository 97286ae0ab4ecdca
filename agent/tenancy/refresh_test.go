package tenancy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

func TestOnlyARecordedInputCanHaveChanged(t *testing.T) {
	const recorded = `{"Secret/s":"1"}`
	for name, c := range map[string]struct {
		recorded            string
		current             inputs
		changed, annotation string
	}{
		"no inputs":      {},
		"a new pod":      {current: inputs{"Secret/s": "1"}, annotation: recorded},
		"no change":      {recorded: recorded, current: inputs{"Secret/s": "1"}},
		"not listed yet": {recorded: recorded},
		"one more input": {recorded, inputs{"ConfigMap/c": "5"}, "", `{"ConfigMap/c":"5","Secret/s":"1"}`},
		"a change":       {recorded, inputs{"Secret/s": "2"}, "Secret/s", `{"Secret/s":"2"}`},
	} {
		changed, annotation := compare(&workload{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{inputsAnnotation: c.recorded}}}, c.current)
		assert.Equal(t, c.changed, changed, name)
		assert.Equal(t, c.annotation, annotation, name)
	}
}

func TestASpecializedPodGoesOnceItsWholePoolIsFromANewerTemplate(t *testing.T) {
	pod := func(environment, template string, birth int64) *workload {
		return &workload{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.Unix(birth, 0), Labels: map[string]string{
			fission.EnvironmentUIDLabel: environment, appsv1.DefaultDeploymentUniqueLabelKey: template,
		}}}
	}
	specialized, ending := pod("go", "own", 5), pod("go", "own", 5)
	specialized.Labels[fission.FunctionUIDLabel], ending.DeletionTimestamp = "uid", new(metav1.Now())
	for name, c := range map[string]struct {
		pool []*workload
		want bool
	}{
		"no pool":             {},
		"the same template":   {[]*workload{pod("go", "own", 6)}, false},
		"a rollout under way": {[]*workload{pod("go", "own", 6), pod("go", "next", 7)}, false},
		"an older template":   {[]*workload{pod("go", "last", 4)}, false},
		"another Environment": {[]*workload{pod("node", "next", 7)}, false},
		"a finished rollout":  {[]*workload{ending, pod("go", "next", 7)}, true},
	} {
		assert.Equal(t, c.want, outlivedItsPool(specialized, append(c.pool, specialized)), name)
	}
}

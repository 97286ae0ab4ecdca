package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge/routes"
)

func TestAQueueTriggerWithoutAKindNeedsEitherComponent(t *testing.T) {
	for want, installed := range map[string][]runtime.Object{
		"^pass: .*" + fission.KEDA.Name:  {deployment(fission.KEDA, "bundle")},
		"^pass: .*" + fission.Kafka.Name: {deployment(fission.Kafka, "bundle")},
		"^fail: .*not installed":         nil,
	} {
		w := world{objects: installedWith(someSettings, append(installed, managed("a"))...), fission: map[string]string{
			"a/functions/f": function("newdeploy", "a/node", "a/code"), "a/messagequeuetriggers/q": "{messageQueueType: kafka, functionref: {type: name, name: f}}",
		}}
		requireOne(t, want, reported(t, w.load(t, options{tenants: []string{"a"}}), triggerCheck))
	}
}

func TestPreNamesTheRequestsThatChangeHandsUntilClaimsAreStored(t *testing.T) {
	routed := condition.True(condition.Routed, "", "")
	w := world{objects: installedWith(someSettings, managed("a", routed), managed("b", routed)), fission: map[string]string{
		"a/functions/f": "{}", "a/httptriggers/shop": "{prefix: /shop, method: GET, functionref: {type: name, name: f}}",
		"b/functions/f": "{}", "b/httptriggers/any": trigger("/{user}/{repo}", "f"),
	}}
	requireOne(t, "^warn: .*GET /shop/.* go to HTTPTrigger a/shop instead of b/any", reported(t, w.load(t, options{pre: true}), "route-handovers"))
	w.objects = append(w.objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: "functions", Name: routes.ClaimsName("a"), Labels: map[string]string{routes.ClaimsLabel: "a"},
	}})
	assert.Empty(t, reported(t, w.load(t, options{pre: true}), "route-handovers"))
}

package shared

import (
	"fmt"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

func TestRoutingMakesIngressesAsStockDoes(t *testing.T) {
	lab.Parallel(t)
	// Each step changes the Ingress's path, which shows that it has been carried out. No path means no Ingress.
	steps := []struct{ name, patch, path string }{
		{"created", `{}`, "/BASE/first"},
		{"with a host", `{"relativeurl":"/BASE/second","host":"shop.example.com"}`, "/BASE/second"},
		{"with a prefix", `{"prefix":"/BASE/third/","ingressconfig":{"annotations":{"a":"1","b":"1"}}}`, "/BASE/third/"},
		{"with its own host, path and TLS", `{"ingressconfig":{"host":"web.example.com","path":"/fourth","tls":"certificate"}}`, "/fourth"},
		{"with other annotations", `{"ingressconfig":{"path":"/fifth","annotations":{"a":null,"b":"2","c":"1"}}}`, "/fifth"},
		{"for any host, with no annotations", `{"ingressconfig":{"host":"*","path":"/sixth","tls":"","annotations":null}}`, "/sixth"},
		{"with a path but no host of its own", `{"ingressconfig":{"host":""}}`, "/BASE/third/"},
		{"for another function", `{"prefix":"/BASE/seventh","functionref":{"name":"BASE-other"}}`, "/BASE/seventh"},
		{"turned off", `{"createingress":false}`, ""},
		{"turned on again", `{"createingress":true}`, "/BASE/seventh"},
	}
	observe := func(ns *lab.Namespace) (seen []string) {
		name := ns.Meta("").Name
		for _, function := range []string{name, name + "-other"} {
			ns.Function(lab.Function{Name: function, Environment: "missing"}) // so that no pod is started
		}
		ns.Trigger(name, fv1.HTTPTriggerSpec{RelativeURL: "/" + name + "/first", FunctionReference: lab.Ref(name), CreateIngress: true})
		for _, step := range steps {
			routing.Patch(t, ns, name, strings.ReplaceAll(step.patch, "BASE", name))
			ingress := routing.WaitIngress(t, name, strings.ReplaceAll(step.path, "BASE", name))
			description := fmt.Sprint(ingress.Spec.String(), routing.StockLabels(ingress), ingress.Annotations, ingress.OwnerReferences, ingress.Finalizers)
			seen = append(seen, strings.NewReplacer(name, "BASE", ns.Name, "NS").Replace(description))
		}
		routing.Delete(t, ns, name)
		routing.WaitIngress(t, name, "")
		return seen
	}
	stock, managed := observe(lab.Static(t)), observe(lab.Managed(t))
	for i, step := range steps {
		assert.Equal(t, stock[i], managed[i], step.name)
	}
}

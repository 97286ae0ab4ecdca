package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"nswatcher/integration/lab"
)

// routingPair has the same objects in a static and in a managed namespace. Fission's own container serves the static
// one on a port that bypasses the bridge, and is the oracle for the other.
type routingPair struct {
	static, managed *lab.Namespace
	// name is that of the function, which has a trigger at base. NS in a path or a host stands for the namespace.
	name, base string
	// stock and bridge are addresses in the router's pod.
	stock, bridge string
}

func routingNewPair(t *testing.T, code string) routingPair {
	name, ip := "f"+rand.String(7), lab.ComponentPod(t, "router").Status.PodIP
	pair := routingPair{static: lab.Static(t), managed: lab.Managed(t), name: name, base: "/NS/" + name, stock: ip + ":8887", bridge: ip + ":8888"}
	pair.deploy(t, lab.Function{Name: name, Code: code, Executor: fv1.ExecutorTypeContainer})
	return pair
}

func (p routingPair) namespaces(t *testing.T) []*lab.Namespace {
	return []*lab.Namespace{p.static.For(t), p.managed.For(t)}
}

func (p routingPair) deploy(t *testing.T, function lab.Function) {
	for _, ns := range p.namespaces(t) {
		ns.Deploy(function)
	}
}

func (p routingPair) trigger(t *testing.T, spec fv1.HTTPTriggerSpec) {
	for _, ns := range p.namespaces(t) {
		own := spec
		own.FunctionReference = lab.Ref(p.name)
		own.RelativeURL, own.Host = strings.Replace(spec.RelativeURL, "NS", ns.Name, 1), strings.Replace(spec.Host, "NS", ns.Name, 1)
		if spec.Prefix != nil {
			own.Prefix = new(strings.Replace(*spec.Prefix, "NS", ns.Name, 1))
		}
		ns.Trigger("", own)
	}
}

// waitServed adds a trigger and waits for it. Triggers load in order, so all earlier ones are then served too.
func (p routingPair) waitServed(t *testing.T, token string) {
	t.Helper()
	path := p.base + "/last-" + rand.String(5)
	p.trigger(t, fv1.HTTPTriggerSpec{RelativeURL: path})
	lab.Eventually(t, "both namespaces to serve "+path, func() error {
		if stock, managed := p.send(t, "GET "+path+"\nAuthorization: "+token); stock.Status != http.StatusOK || managed.Status != http.StatusOK {
			return fmt.Errorf("they answer %+v and %+v", stock, managed)
		}
		return nil
	})
}

// send takes a request in the form of routingRequests.
func (p routingPair) send(t *testing.T, request string) (stock, managed routingSight) {
	return routingSendRaw(t, p.stock, p.static, request), routingSendRaw(t, p.bridge, p.managed, request)
}

// compare asserts that the managed namespace answers as the oracle does, and returns the oracle's answer.
func (p routingPair) compare(t *testing.T, engine routingEngine, request string) routingSight {
	t.Helper()
	stock, managed := p.send(t, request)
	engine.assertAsStock(t, stock, managed, request)
	return stock
}

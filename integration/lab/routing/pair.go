package routing

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/rand"

	"nswatcher/integration/lab"
)

// Pair has the same objects in a static and in a managed namespace. Fission's own container serves the static
// one on a port that bypasses the bridge, and is the oracle for both behind the bridge.
type Pair struct {
	Static, Managed *lab.Namespace
	// Name is that of the function, which has a trigger at Base. NS in a path or a host stands for the namespace.
	Name, Base string
	// Stock and Bridge are addresses in the router's pod.
	Stock, Bridge string
}

// NewPair deploys a container function in both namespaces. It does not wait.
func NewPair(t *testing.T, code string) Pair {
	name, ip := "f"+rand.String(7), lab.ComponentPod(t, "router").Status.PodIP
	pair := Pair{Static: lab.Static(t), Managed: lab.Managed(t), Name: name, Base: "/NS/" + name, Stock: ip + ":8887", Bridge: ip + ":8888"}
	pair.Deploy(t, lab.Function{Name: name, Code: code, Executor: fv1.ExecutorTypeContainer})
	return pair
}

// Namespaces returns handles that fail the given test.
func (p Pair) Namespaces(t *testing.T) []*lab.Namespace {
	return []*lab.Namespace{p.Static.For(t), p.Managed.For(t)}
}

// Deploy adds a function to both namespaces.
func (p Pair) Deploy(t *testing.T, function lab.Function) {
	for _, ns := range p.Namespaces(t) {
		ns.Deploy(function)
	}
}

// Trigger adds a trigger for the pair's function to both namespaces.
func (p Pair) Trigger(t *testing.T, spec fv1.HTTPTriggerSpec) {
	for _, ns := range p.Namespaces(t) {
		own := spec
		own.FunctionReference = lab.Ref(p.Name)
		own.RelativeURL, own.Host = strings.Replace(spec.RelativeURL, "NS", ns.Name, 1), strings.Replace(spec.Host, "NS", ns.Name, 1)
		if spec.Prefix != nil {
			own.Prefix = new(strings.Replace(*spec.Prefix, "NS", ns.Name, 1))
		}
		ns.Trigger("", own)
	}
}

// WaitServed adds a trigger and waits for it. Triggers load in order, so all earlier ones are then served too.
func (p Pair) WaitServed(t *testing.T, token string) {
	t.Helper()
	path := p.Base + "/last-" + rand.String(5)
	p.Trigger(t, fv1.HTTPTriggerSpec{RelativeURL: path})
	lab.Eventually(t, "both namespaces to serve "+path, func() error {
		if stock, managed := p.Send(t, "GET "+path+"\nAuthorization: "+token); stock.Status != http.StatusOK || managed.Status != http.StatusOK {
			return fmt.Errorf("they answer %+v and %+v", stock, managed)
		}
		return nil
	})
}

// Send takes a request in the form of routingRequests.
func (p Pair) Send(t *testing.T, request string) (stock, managed Sight) {
	return SendRaw(t, p.Stock, p.Static, request), SendRaw(t, p.Bridge, p.Managed, request)
}

// Compare asserts that the bridge answers in both namespaces as the oracle does, and returns the oracle's answer.
func (p Pair) Compare(t *testing.T, request string) Sight {
	t.Helper()
	stock, managed := p.Send(t, request)
	assert.Equal(t, stock, managed, "in the managed namespace: %s", request)
	assert.Equal(t, stock, SendRaw(t, p.Bridge, p.Static, request), "in the static namespace: %s", request)
	return stock
}

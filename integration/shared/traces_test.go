package shared

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

const (
	executorService = "nswatcher-executor"
	routerService   = "nswatcher-router"
)

func spansNamed(trace lab.Trace, name string) []lab.Span {
	return slices.DeleteFunc(slices.Clone(trace.Spans), func(span lab.Span) bool { return span.Name != name })
}

// spansWithoutParent are the roots, and the places where a trace is broken.
func spansWithoutParent(trace lab.Trace) []lab.Span {
	return slices.DeleteFunc(slices.Clone(trace.Spans), func(span lab.Span) bool {
		return slices.ContainsFunc(trace.Spans, func(parent lab.Span) bool { return parent.ID == span.ParentID })
	})
}

// requireLinkedTrace waits for a trace of its own, with the given root, that links to the onboarding's.
func requireLinkedTrace(t *testing.T, ns *lab.Namespace, service, root, onboarding string) {
	t.Helper()
	lab.Eventually(t, "the trace "+root, func() error {
		traces, err := lab.FindTraces(service, map[string]string{"tenant": ns.Name})
		for _, trace := range traces {
			for _, span := range spansNamed(trace, root) {
				if trace.ID != onboarding && span.ParentID == "" && slices.Contains(span.Links, onboarding) {
					return nil
				}
			}
		}
		return errors.Join(err, fmt.Errorf("it is not among the %d traces of %s", len(traces), service))
	})
}

// blockOnboarding labels a new namespace whose quota allows no RoleBinding, and returns the way to lift that.
func blockOnboarding(t *testing.T) (ns *lab.Namespace, lift func()) {
	t.Helper()
	ns = lab.NewNamespace(t)
	lab.Run(t, "kubectl", "create", "quota", "none", "-n", ns.Name, "--hard", "count/rolebindings.rbac.authorization.k8s.io=0")
	lab.Run(t, "kubectl", "wait", "quota/none", "-n", ns.Name, "--for", "jsonpath={.status.used}", "--timeout", lab.Timeout.String())
	ns.Label()
	ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "QuotaExceeded")
	return ns, func() { lab.Run(t, "kubectl", "delete", "quota", "none", "-n", ns.Name) }
}

func TestTraceOfAnOnboardingSpansBothPods(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	id := ns.OnboardingTrace()

	steps := []string{"onboard", "namespace seen", "queued", "bind components", "ensure accounts", "verify", "register trigger set", "ready"}
	trace := lab.WaitTrace(t, id, steps...)
	var roots []lab.Span
	lab.Eventually(t, "the parents, which end after their children", func() (err error) {
		if trace, err = lab.FetchTrace(id); err != nil {
			return err
		}
		if roots = spansWithoutParent(trace); len(roots) != 1 {
			return fmt.Errorf("the roots are %v", roots)
		}
		return nil
	})
	assert.Equal(t, []string{"onboard", executorService, ns.Name}, []string{roots[0].Name, roots[0].Service, roots[0].Tags["tenant"]})
	assert.Equal(t, routerService, spansNamed(trace, "register trigger set")[0].Service)
	assert.True(t, spansNamed(trace, "ready")[0].Start.After(spansNamed(trace, "verify")[0].Start))
	var ensured []string
	for _, span := range trace.Spans {
		if span.Name == "ensure "+span.Tags["object"] {
			ensured = append(ensured, span.Tags["object"])
		}
	}
	assert.Subset(t, ensured, []string{"RoleBinding/nswatcher-executor", "ServiceAccount/fission-fetcher", "Role/nswatcher-builder"})

	for _, reason := range []string{"NamespaceSeen", "ComponentsBound", "AccountsEnsured", "Provisioned", "TriggerSetRegistered", "Ready"} {
		event := ns.WaitEvent(reason, "")
		assert.Equal(t, id, lab.TraceID(event.Message), reason)
		assert.Equal(t, id, event.Annotations["nswatcher.fission.io/trace-id"], reason)
	}
	for _, component := range []string{"executor", "router"} {
		assert.Contains(t, lab.Log(t, lab.ComponentPod(t, component), lab.Sidecar), `"trace_id":"`+id+`"`, component)
	}
}

func TestTraceOfABlockedOnboardingHoldsItsRetries(t *testing.T) {
	lab.Parallel(t)
	ns, lift := blockOnboarding(t)
	id := ns.OnboardingTrace()
	lift()
	ns.WaitReady()

	assert.Equal(t, id, ns.OnboardingTrace())
	root := spansNamed(lab.WaitTrace(t, id, "onboard", "retry", "verify", "ready"), "onboard")[0]
	assert.Equal(t, []string{"true", "QuotaExceeded"}, []string{root.Tags["error"], root.Tags["reason"]})
}

func TestTracesOfCallsAndOfLaterWork(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	onboarding := ns.OnboardingTrace()
	function := ns.Serve(lab.Function{Code: lab.Echo})
	requireCallIsOneTrace(t, function.Path)
	requireOneCallInTenIsSampled(t, function.Path)

	ns.AddQuietWatchTrigger()
	requireLinkedTrace(t, ns, "nswatcher-kubewatcher", "start shard", onboarding)
	lab.Run(t, "kubectl", "delete", "role", "nswatcher-builder", "-n", ns.Name)
	requireLinkedTrace(t, ns, executorService, "repair", onboarding)
	ns.Unlabel()
	requireLinkedTrace(t, ns, executorService, "offboard", onboarding)
}

// requireCallIsOneTrace follows a caller's span through the router's pod into the function.
func requireCallIsOneTrace(t *testing.T, path string) {
	t.Helper()
	random := make([]byte, 24)
	_, _ = rand.Read(random)
	random[0] |= 0x10 // Jaeger drops leading zeros.
	id, caller := hex.EncodeToString(random[:16]), hex.EncodeToString(random[16:])
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(path), nil)
	require.NoError(t, err)
	request.Header.Set("Traceparent", "00-"+id+"-"+caller+"-01")
	response, err := lab.Do(request)
	require.NoError(t, err)
	received := response.Echo(t).Header.Get("Traceparent")
	require.Equal(t, id, lab.TraceID(received))

	lab.Eventually(t, "an unbroken trace of the call", func() error {
		trace, err := lab.FetchTrace(id)
		if err != nil {
			return err
		}
		if roots := spansWithoutParent(trace); len(roots) != 1 || roots[0].ParentID != caller {
			return fmt.Errorf("its roots are %v", roots)
		}
		if !slices.ContainsFunc(trace.Spans, func(span lab.Span) bool { return received == "00-"+id+"-"+span.ID+"-01" }) {
			return fmt.Errorf("the function's parent %s is not among %v", received, trace.Spans)
		}
		return nil
	})
}

// requireOneCallInTenIsSampled checks for the default sampler of Fission's chart. Chance fails it once in a billion runs.
func requireOneCallInTenIsSampled(t *testing.T, path string) {
	t.Helper()
	sampled := 0
	for range 200 {
		if strings.HasSuffix(lab.Get(t, path).Echo(t).Header.Get("Traceparent"), "-01") {
			sampled++
		}
	}
	assert.Positive(t, sampled)
	assert.Less(t, sampled, 60)
}

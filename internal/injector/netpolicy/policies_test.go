package netpolicy

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/networkpolicy"
	"nswatcher/internal/settings"
)

// TestMain fixes rapid's seed, which -rapid.seed overrides.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

const fissionNamespace = "fission"

func podIn(namespace string, set labels.Set) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: set}}
}

var (
	router    = podIn(fissionNamespace, labels.Set{"svc": "router", "application": "fission-router"})
	executor  = podIn(fissionNamespace, labels.Set{"svc": "executor"})
	storage   = podIn(fissionNamespace, labels.Set{"svc": "storagesvc", "application": "fission-storage"})
	manager   = podIn(fissionNamespace, labels.Set{"svc": "buildermgr"})
	function  = podIn("a", labels.Set{"executorType": "poolmgr", "managed": "false"})
	builder   = podIn("a", labels.Set{"owner": "buildermgr"})
	database  = podIn("a", labels.Set{"application": "database"})
	neighbour = podIn("b", labels.Set{"executorType": "poolmgr", "svc": "router"})

	fissionPods = []*corev1.Pod{router, executor, storage, manager}
	allPods     = append([]*corev1.Pod{function, builder, database, neighbour}, fissionPods...)
	allPorts    = []int32{1, 8000, 8080, 8886, 8887, 8888, 8889, 8890, 8891, 8893, 20000, 65535}
)

func strict() settings.Settings {
	s := settings.Default()
	s.Isolation = settings.StrictIsolation
	return s
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		panic(err)
	}
	return parsed.Matches(set)
}

// allows is Kubernetes' rule for ingress, given the policies of the target's namespace.
func allows(policies []networkingv1.NetworkPolicySpec, from, to *corev1.Pod, port int32) bool {
	isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
		inNamespace := from.Namespace == to.Namespace
		if peer.NamespaceSelector != nil {
			inNamespace = matches(peer.NamespaceSelector, labels.Set{corev1.LabelMetadataName: from.Namespace})
		}
		return inNamespace && (peer.PodSelector == nil || matches(peer.PodSelector, from.Labels))
	}
	isPort := func(p networkingv1.NetworkPolicyPort) bool {
		return p.Port.IntVal == port || (p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort)
	}
	isolated := false
	for _, policy := range policies {
		if !matches(&policy.PodSelector, to.Labels) {
			continue
		}
		isolated = true
		for _, rule := range policy.Ingress {
			if (len(rule.From) == 0 || slices.ContainsFunc(rule.From, isPeer)) && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort)) {
				return true
			}
		}
	}
	return !isolated
}

func together(ours specs, others ...*networkingv1.NetworkPolicy) []networkingv1.NetworkPolicySpec {
	var all []networkingv1.NetworkPolicySpec
	for _, spec := range ours {
		all = append(all, spec)
	}
	for _, policy := range others {
		all = append(all, policy.Spec)
	}
	return all
}

func denying(name string, pods metav1.LabelSelector) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}, Spec: ingressOnly(pods, nil)}
}

func drawOthers(t *rapid.T) []*networkingv1.NetworkPolicy {
	keys := rapid.SampledFrom([]string{"svc", "application", "executorType", "managed", "owner"})
	values := rapid.SampledFrom([]string{"router", "executor", "fission-router", "fission-storage", "database", "poolmgr", "false", "buildermgr"})
	requirements := rapid.Custom(func(t *rapid.T) metav1.LabelSelectorRequirement {
		r := metav1.LabelSelectorRequirement{Key: keys.Draw(t, "key"), Operator: rapid.SampledFrom([]metav1.LabelSelectorOperator{
			metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist,
		}).Draw(t, "operator")}
		if r.Operator == metav1.LabelSelectorOpIn || r.Operator == metav1.LabelSelectorOpNotIn {
			r.Values = rapid.SliceOfN(values, 1, 3).Draw(t, "values")
		}
		return r
	})
	others := make([]*networkingv1.NetworkPolicy, rapid.IntRange(1, 3).Draw(t, "policies"))
	for i := range others {
		others[i] = denying(fmt.Sprint("theirs-", i), metav1.LabelSelector{
			MatchLabels:      rapid.MapOfN(keys, values, 0, 1).Draw(t, "labels"),
			MatchExpressions: rapid.SliceOfN(requirements, 0, 2).Draw(t, "expressions"),
		})
		if rapid.Bool().Draw(t, "opens a port") {
			others[i].Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{Ports: tcpPorts(rapid.SampledFrom(allPorts).Draw(t, "port"))}}
		}
	}
	return others
}

func TestOurPoliciesOpenNothingThatOthersClosedButTheGateway(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		others, s := drawOthers(t), settings.Default()
		s.Isolate = settings.Isolate{
			Network: new(rapid.Bool().Draw(t, "network")), FunctionPaths: new(rapid.Bool().Draw(t, "paths")), Archives: new(rapid.Bool().Draw(t, "archives")),
		}
		before := together(nil, others...)
		after := map[string][]networkingv1.NetworkPolicySpec{
			fissionNamespace: together(forFission(s, fissionPods, others, rapid.Bool().Draw(t, "foreign")), others...), "a": together(forTenant(fissionNamespace, others), others...),
		}
		for _, to := range append([]*corev1.Pod{function, builder, database}, fissionPods...) {
			for _, from := range allPods {
				for _, port := range allPorts {
					isGateway := to == executor && port == names.ExecutorPort && (from == router || from == executor)
					switch open := allows(after[to.Namespace], from, to, port); {
					case isGateway && !open:
						t.Fatalf("%v cannot reach the gateway", from.Labels)
					case !isGateway && open && !allows(before, from, to, port):
						t.Fatalf("port %d of %v was opened to %v", port, to.Labels, from.Labels)
					}
				}
			}
		}
	})
}

func TestWhichOfFissionsPortsATenantCannotReach(t *testing.T) {
	closed := func(s settings.Settings, from, to *corev1.Pod) []int32 {
		policies := together(forFission(s, fissionPods, nil, false))
		return slices.DeleteFunc(slices.Clone(allPorts), func(port int32) bool { return allows(policies, from, to, port) })
	}
	none := settings.Default()
	none.Isolation = settings.NoIsolation
	assert.Equal(t, []int32{8890}, closed(none, neighbour, router))
	assert.Equal(t, []int32{8890}, closed(none, neighbour, executor))
	assert.Equal(t, []int32{8890, 8893}, closed(none, neighbour, storage))
	for _, s := range []settings.Settings{settings.Default(), strict()} {
		assert.Equal(t, []int32{8887, 8890}, closed(s, neighbour, router))
		assert.Equal(t, []int32{8888, 8890}, closed(s, neighbour, executor))
		assert.Equal(t, []int32{8890, 8893}, closed(s, neighbour, storage))
	}
	assert.Empty(t, closed(strict(), router, executor))
}

func TestOnlyTheNamespaceAndFissionReachATenantsPods(t *testing.T) {
	unrelated := denying("database", metav1.LabelSelector{MatchLabels: database.Labels})
	for _, others := range [][]*networkingv1.NetworkPolicy{nil, {unrelated}} {
		callers := func(to *corev1.Pod) []*corev1.Pod {
			return slices.DeleteFunc(slices.Clone(allPods), func(from *corev1.Pod) bool {
				return !allows(together(forTenant(fissionNamespace, others)), from, to, 8000)
			})
		}
		assert.Equal(t, []*corev1.Pod{function, builder, database, router, executor}, callers(function))
		assert.Equal(t, []*corev1.Pod{function, builder, database, manager}, callers(builder))
		assert.Equal(t, allPods, callers(database), "a pod that is not Fission's")
	}
}

func TestTheChartAllowsEachPolicyByName(t *testing.T) {
	template, err := os.ReadFile("../../../charts/nswatcher/templates/network.yaml")
	require.NoError(t, err)
	assert.Contains(t, string(template), fmt.Sprintf("[%s, %s]", networkpolicy.Functions, networkpolicy.Builders))
	assert.Contains(t, string(template), fmt.Sprintf("[%s, %s, %s, %s, %s]", networkpolicy.NameOf(fission.Executor), networkpolicy.NameOf(fission.Router), networkpolicy.NameOf(fission.Storage), networkpolicy.Standbys, networkpolicy.Injector))
	for _, owner := range []string{fissionOwner, tenantOwner} {
		assert.Contains(t, string(template), "kind: ClusterRole\nmetadata:\n  name: "+owner+"\n")
	}
}

func TestBesideAPolicyOfAnotherAPIOursSelectOnlyPodsThatAreIsolatedAnyway(t *testing.T) {
	assert.Empty(t, forFission(strict(), fissionPods, nil, true))
	others := []*networkingv1.NetworkPolicy{denying("theirs", metav1.LabelSelector{MatchLabels: executor.Labels})}
	assert.Equal(t, []string{networkpolicy.NameOf(fission.Executor)}, slices.Collect(maps.Keys(forFission(strict(), fissionPods, others, true))))
}

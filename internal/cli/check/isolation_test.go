package check

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

func policyFrom(t *testing.T, metadata, spec string) *networkingv1.NetworkPolicy {
	t.Helper()
	var policy networkingv1.NetworkPolicy
	require.NoError(t, yaml.UnmarshalStrict([]byte("{metadata: {"+metadata+"}, spec: {policyTypes: [Ingress], "+spec+"}}"), &policy))
	return &policy
}

func clusterIsolating(t *testing.T, isolate settings.Isolate, objects ...runtime.Object) *cluster {
	t.Helper()
	c := &cluster{metadata: metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme()), client: fake.NewSimpleClientset(append(objects, deployment(fission.Executor, "bundle:v1.22.0"))...)}
	c.load(t.Context())
	c.injected.Settings.Isolate = isolate
	return c
}

// guardedStorage closes the storage service's inner port, which matters at every level of isolation.
func guardedStorage(t *testing.T) runtime.Object {
	t.Helper()
	return policyFrom(t, "namespace: functions, name: nswatcher-ingress-storagesvc", "podSelector: {matchLabels: {svc: storagesvc}}, ingress: [{ports: [{port: 8000}]}]")
}

func TestEachOpenPartOfTheIsolationIsOnlyAWarning(t *testing.T) {
	findings := clusterIsolating(t, settings.Isolate{}, guardedStorage(t)).isolation(t.Context())
	require.Len(t, findings, 4)
	for _, f := range findings {
		assert.Equal(t, warned, f.Status)
		assert.Contains(t, f.Cure, "isolation=standard")
	}
	assert.Len(t, clusterIsolating(t, settings.Isolate{Archives: new(true)}, guardedStorage(t)).isolation(t.Context()), 3)
	assert.Equal(t, failed, clusterIsolating(t, settings.Isolate{}).podSpecsEnforced(t.Context())[0].Status)
}

func TestAPolicyThatLeavesAWayAroundTheIsolationIsNamed(t *testing.T) {
	const executor = "podSelector: {matchLabels: {svc: executor}}, "
	ours := policyFrom(t, "namespace: functions, name: nswatcher-ingress-executor", executor+"ingress: [{from: [{podSelector: {}}]}]")
	open := func(metadata string) *networkingv1.NetworkPolicy {
		return policyFrom(t, "namespace: functions, "+metadata, executor+"ingress: [{ports: [{port: 8888}]}]")
	}
	bypasses := func(policies ...runtime.Object) []finding {
		return clusterIsolating(t, settings.Isolate{Network: new(true)}, append(policies, guardedStorage(t))...).isolationBypasses(t.Context())
	}
	assert.Empty(t, bypasses(ours))
	for fix, findings := range map[string][]finding{
		"networkPolicy.enabled": bypasses(),
		"NetworkPolicy theirs":  bypasses(ours, open("name: theirs")),
		"an earlier version":    bypasses(ours, open("name: nswatcher-executor, labels: {app.kubernetes.io/name: nswatcher}")),
	} {
		require.Len(t, findings, 1, fix)
		assert.Contains(t, findings[0].Cure, fix)
	}
}

func TestADefaultDenyAroundFissionNeedsRulesOfItsOwn(t *testing.T) {
	deny := policyFrom(t, "namespace: functions, name: deny", "podSelector: {}")
	findings := clusterIsolating(t, settings.Isolate{}, deny).closedFissionPorts(t.Context())
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "port 8888 of the executor, port 8888 of the router, port 8000 of the storagesvc")
	allow := policyFrom(t, "namespace: functions, name: allow", "podSelector: {}, ingress: [{ports: [{port: 8888}, {port: 8000}]}]")
	assert.Empty(t, clusterIsolating(t, settings.Isolate{}, deny, allow).closedFissionPorts(t.Context()))
}

func TestATenantsNetworkWithOurPolicyAndWithout(t *testing.T) {
	statuses := func(policies ...runtime.Object) []status {
		c := clusterIsolating(t, settings.Isolate{Network: new(true)}, append(policies, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "functions"}})...)
		var found []status
		for _, f := range (tenant{cluster: c, Namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}}).network(t.Context()) {
			found = append(found, f.Status)
		}
		return found
	}
	assert.Equal(t, []status{passed}, statuses(policyFrom(t, "namespace: a, name: nswatcher-functions", "podSelector: {}, ingress: [{from: [{podSelector: {}}]}]")))
	assert.Equal(t, []status{passed, warned}, statuses(policyFrom(t, "namespace: a, name: all", "podSelector: {}, ingress: [{}]")))
	assert.Equal(t, []status{passed, warned}, statuses())
}

func TestWhatAStoredObjectMayNotAskFor(t *testing.T) {
	for spec, wanted := range map[string]string{
		`{environment: {namespace: a}, package: {packageref: {namespace: ""}}, secrets: null}`:                              "",
		`{podspec: {serviceAccountName: fission-fetcher, containers: [{securityContext: {capabilities: {add: [CHOWN]}}}]}}`: "",
		`{runtime: {container: {securityContext: {privileged: true}}}}`:                                                     "a privileged pod",
		`{builder: {podspec: {hostPID: true, volumes: [{hostPath: {path: /data}}]}}}`:                                       "a host path, the host's namespaces",
		`{podspec: {serviceAccount: other, initContainers: [{ports: [{hostPort: 80}]}]}}`:                                   "a host port, another ServiceAccount",
		`{podspec: {containers: [{securityContext: {capabilities: {add: [SYS_ADMIN]}}}]}}`:                                  "more capabilities",
		`{podspec: {securityContext: {seccompProfile: {type: Unconfined}}}}`:                                                "less confinement",
		`{runtime: {container: {lifecycle: {preStop: {httpGet: {host: example.com}}}}}}`:                                    "a probe or hook to another host",
		`{package: {packageref: {namespace: b}}}`:                                                                           "an object of another namespace",
	} {
		var object fission.Object[podSource]
		require.NoError(t, yaml.Unmarshal([]byte("{metadata: {namespace: a}, spec: "+spec+"}"), &object))
		assert.Equal(t, wanted, strings.Join(forbiddenIn(&object, true), ", "), spec)
		assert.Equal(t, strings.TrimSuffix(wanted, ", another ServiceAccount"), strings.Join(forbiddenIn(&object, false), ", "), spec)
	}
}

func TestTheChartAllowsWhatTheCheckAllows(t *testing.T) {
	template, err := os.ReadFile("../../../charts/nswatcher/templates/pod-specs.yaml")
	require.NoError(t, err)
	var capabilities []string
	for _, name := range allowedCapabilities {
		capabilities = append(capabilities, string(name))
	}
	for _, allowed := range [][]string{allowedServiceAccounts, allowedSELinuxTypes, capabilities} {
		assert.Contains(t, string(template), "['"+strings.Join(allowed, "', '")+"']")
	}
}

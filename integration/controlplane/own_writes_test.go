package controlplane

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"nswatcher/integration/lab"
)

func TestEachAccountWritesOnlyItsOwnConditions(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	own := map[string][]string{
		"fission-executor":     {"FissionProvisioned", "FissionRecord", "FissionWorkloads"},
		"fission-router":       {"FissionRouted", "FissionRefusedTriggers", "FissionReady"},
		"fission-buildermgr":   {"FissionBuildermgrShard"},
		"fission-timer":        {"FissionTimerShard"},
		"fission-kubewatcher":  {"FissionKubewatcherShard"},
		"fission-kafka":        {"FissionKafkaShard"},
		"fission-keda":         {"FissionKedaShard"},
		"fission-canaryconfig": {"FissionCanaryconfigShard"},
		"fission-storagesvc":   nil,
		"nswatcher-injector":   {"FissionSidecars", "FissionArchives", "FissionReady"},
	}
	for account, allowed := range own {
		namespaces := lab.As(t, lab.Account(lab.FissionNamespace(), account)).Kube.CoreV1().Namespaces()
		for _, kind := range slices.Concat(slices.Collect(maps.Values(own))...) {
			patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"True"}]}}`, kind)
			_, err := namespaces.Patch(t.Context(), ns.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
			assertAllowed(t, slices.Contains(allowed, kind), err, account+" writes "+kind)
		}
	}
}

func assertAllowed(t *testing.T, want bool, err error, what string) {
	t.Helper()
	if want {
		assert.NoError(t, err, what)
	} else {
		assert.True(t, apierrors.IsForbidden(err), "%s: got %v", what, err)
	}
}

func TestEachAccountWritesOnlyItsOwnLease(t *testing.T) {
	lab.Parallel(t)
	components := []string{"executor", "router", "buildermgr", "timer", "kubewatcher", "kafka", "keda", "canaryconfig", "storagesvc"}
	for _, component := range components {
		client := lab.As(t, lab.Account(lab.FissionNamespace(), "fission-"+component)).Kube.CoordinationV1().RESTClient()
		for _, owner := range append(components, "injector", "unknown") {
			// A Lease is created by an update, because RBAC cannot restrict a creation to a name.
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "nswatcher-" + owner}}
			err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
				if stored, err := lab.Kube.CoordinationV1().Leases(lab.FissionNamespace()).Get(t.Context(), lease.Name, metav1.GetOptions{}); err == nil {
					lease = stored
				}
				return client.Put().Namespace(lab.FissionNamespace()).Resource("leases").Name(lease.Name).Param("dryRun", metav1.DryRunAll).Body(lease).Do(t.Context()).Error()
			})
			assertAllowed(t, owner == component, err, component+" updates "+lease.Name)
		}
		_, err := lab.As(t, lab.Account(lab.FissionNamespace(), "fission-"+component)).Kube.CoordinationV1().Leases(lab.FissionNamespace()).
			Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assertAllowed(t, false, err, component+" creates a Lease of another name")
	}
}

func TestTheRouterWritesOnlyItsOwnConfigMaps(t *testing.T) {
	lab.Parallel(t)
	ctx, dryRun := t.Context(), []string{metav1.DryRunAll}
	router := lab.As(t, lab.Account(lab.FissionNamespace(), "fission-router")).Kube.CoreV1()
	create := func(namespace, name string) error {
		_, err := router.ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	require.NoError(t, create(lab.FissionNamespace(), "nswatcher-routes-any"))
	assertAllowed(t, false, create(lab.FissionNamespace(), "other"), "another name")
	assertAllowed(t, false, create(lab.Managed(t).Name, "nswatcher-routes-any"), "another namespace")

	configMaps := router.ConfigMaps(lab.FissionNamespace())
	_, err := configMaps.Update(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "nswatcher"}}, metav1.UpdateOptions{DryRun: dryRun})
	assertAllowed(t, false, err, "changing the settings")
	assertAllowed(t, false, configMaps.Delete(ctx, "nswatcher", metav1.DeleteOptions{DryRun: dryRun}), "deleting the settings")
}

func TestTheStorageAccountHasOnlyWhatThePrunerNeeds(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	// beyondAnyAccount lists the resources on which the account has more permissions in a namespace than any account has.
	beyondAnyAccount := func(namespace string) (more []string) {
		rules := func(account string) (lines []string) {
			for line := range strings.Lines(lab.Run(t, "kubectl", "auth", "can-i", "--list", "-n", namespace, "--as", lab.Account(lab.FissionNamespace(), account))) {
				lines = append(lines, strings.Join(strings.Fields(line), " "))
			}
			return lines
		}
		common := rules("default")
		return slices.DeleteFunc(rules("fission-storagesvc"), func(rule string) bool { return slices.Contains(common, rule) })
	}
	const packages = "packages.fission.io [] [] [list watch]"
	assert.Equal(t, []string{packages}, beyondAnyAccount(ns.Name))
	assert.ElementsMatch(t, []string{
		packages, "events [] [] [create patch]", "pods [] [] [get]", "configmaps [] [nswatcher] [list watch]",
		"leases.coordination.k8s.io [] [nswatcher-storagesvc] [get create update]",
	}, beyondAnyAccount(lab.FissionNamespace()))
}

func TestNoEndpointClaimsAnotherNamespacesFunction(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	create := func(object, namespace string, flags ...string) string {
		return lab.Command{
			Args:  append([]string{"kubectl", "create", "--dry-run=server", "-n", ns.Name, "-f", "-"}, flags...),
			Stdin: fmt.Sprintf("---\n{%s, metadata: {name: tried, labels: {functionNamespace: %s}}}", object, namespace),
		}.Try(t).String()
	}
	const service = "apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}"
	for _, object := range []string{service, "apiVersion: v1, kind: Endpoints", "apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4"} {
		assert.Contains(t, create(object, ns.Name), "created", object)
		assert.Contains(t, create(object, "neighbour"), "the calls of another namespace", object)
	}
	assert.Contains(t, create(service, "neighbour", "--as", lab.Account(lab.FissionNamespace(), "fission-executor")), "created")
}

package helm

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/manifest"
)

var installSelector = "svc in (" + strings.Join(manifest.Services, ",") + ")"

// installRevisions is how many pod templates each of Fission's workloads has had, plus more.
func installRevisions(t *testing.T, more int) map[string]int {
	t.Helper()
	revisions := map[string]int{}
	for line := range strings.Lines(lab.Kubectl(t, "get", "deployments,daemonsets", "-l", installSelector, "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.metadata.annotations.deployment\.kubernetes\.io/revision}{.metadata.annotations.deprecated\.daemonset\.template\.generation}{"\n"}{end}`)) {
		var name string
		var revision int
		_, err := fmt.Sscan(line, &name, &revision)
		require.NoError(t, err)
		revisions[name] = revision + more
	}
	require.NotEmpty(t, revisions)
	return revisions
}

func installBundle(t *testing.T) []byte {
	t.Helper()
	configuration, err := lab.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), "nswatcher-injector", metav1.GetOptions{})
	require.NoError(t, err)
	return configuration.Webhooks[0].ClientConfig.CABundle
}

func installRequireSidecars(t *testing.T, want bool) {
	t.Helper()
	pods := lab.Pods(t, lab.FissionNamespace(), installSelector)
	require.NotEmpty(t, pods)
	for _, pod := range pods {
		require.Equal(t, want, lab.SidecarOf(&pod) != nil, "whether %s has the sidecar", pod.Name)
	}
	if want {
		requireFissionsPruner(t, false)
	}
}

func requireFissionsPruner(t *testing.T, enabled bool) {
	t.Helper()
	require.Equal(t, strconv.FormatBool(enabled), manifest.Env(&lab.ComponentPod(t, "storagesvc").Spec.Containers[0], "PRUNE_ENABLED"))
}

func TestInstallFromUpgradeToUninstall(t *testing.T) {
	install := lab.Install{}
	lab.Use(t, install)
	t.Cleanup(func() {
		if t.Failed() {
			lab.Dirty(t)
		}
	})
	ns := lab.Managed(t)
	managed, static := ns.Serve(lab.Function{}), lab.Static(t).Serve(lab.Function{})
	served := func(t *testing.T) {
		t.Helper()
		lab.WaitServed(t, managed.Path, managed.Code)
		lab.WaitServed(t, static.Path, static.Code)
		ns.For(t).WaitReady()
	}
	// failsNoCall makes a change under steady calls.
	failsNoCall := func(t *testing.T, change func(), functions ...lab.Endpoint) {
		t.Helper()
		var traffic []*lab.Traffic
		for _, function := range functions {
			traffic = append(traffic, lab.Steady(t, function.Path, function.Code))
		}
		change()
		for i, calls := range traffic {
			require.NoError(t, lab.Answers(functions[i].Path, http.StatusOK, functions[i].Code))
			calls.RequireNoFailure(t)
		}
	}

	t.Run("an upgrade rolls Fission once and reaches the sidecars", func(t *testing.T) {
		lab.TagImage(t, lab.NswatcherImage(t), "lab.local/nswatcher:next")
		want := installRevisions(t, 1)

		install.Values = "image: {tag: next}\nworkers: 7\ninjector: {webhook: {certificateLifetime: 30s}}"
		failsNoCall(t, func() { lab.Upgrade(t, install) }, managed, static)
		served(t)

		assert.Equal(t, want, installRevisions(t, 0))
		for _, pod := range lab.Pods(t, "fission", installSelector) {
			assert.Equal(t, "lab.local/nswatcher:next", pod.Spec.InitContainers[0].Image)
			assert.Contains(t, lab.Agent(t, &pod).Env["NSWATCHER_SETTINGS"], `"workers":7`)
		}
	})

	t.Run("one component's resources roll only that component", func(t *testing.T) {
		want := installRevisions(t, 0)
		want["timer"]++

		install.Values += "\nsidecar: {componentResources: {timer: {limits: {memory: 384Mi}}}}"
		lab.Upgrade(t, install)

		assert.Equal(t, want, installRevisions(t, 0))
		assert.Equal(t, "402653184", lab.Agent(t, lab.ComponentPod(t, "timer")).Env["NSWATCHER_MEMORY_LIMIT"])
	})

	t.Run("two replicas renew the certificate and refuse no pod", func(t *testing.T) {
		require.Len(t, lab.Pods(t, "fission", "app.kubernetes.io/component=injector"), 2)
		first, pod := installBundle(t), manifest.PodOf(manifest.Deployment(t, "timer"))
		admitted := func() error { _, err := manifest.Admit(t, "fission", pod); return err }
		lab.Eventually(t, "a renewal", func() error {
			require.NoError(t, admitted())
			if bytes.Equal(first, installBundle(t)) {
				return errors.New("the bundle is the same")
			}
			return nil
		})
		// The replicas change over a tenth of the lifetime later. The test hook runs meanwhile.
		assert.Contains(t, lab.Run(t, "helm", "test", "nswatcher", "-n", "fission", "--logs"), "with the current sidecar")
		lab.Consistently(t, 3*time.Second, "admission", admitted)
		for _, replica := range lab.Pods(t, "fission", "app.kubernetes.io/component=injector") {
			installRequireTrusted(t, replica.Status.PodIP)
		}
	})

	t.Run("an upgrade of Fission keeps the injection", func(t *testing.T) {
		install.FissionValues = "{router: {replicas: 2, displayAccessLog: true}, storagesvc: {archivePruner: {interval: 30}}}"
		failsNoCall(t, func() { lab.Upgrade(t, install) }, managed, static)

		installRequireSidecars(t, true)
		assert.Len(t, lab.Pods(t, "fission", "svc=router"), 2)
		served(t)
	})

	t.Run("with the injector dead, other pods start and the emergency exit works", func(t *testing.T) {
		lab.Kubectl(t, "scale", "deployment", "nswatcher-injector", "--replicas=0")
		lab.Kubectl(t, "wait", "--for=delete", "pod", "-l", "app.kubernetes.io/component=injector", "--timeout=2m")

		bystander := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"svc": "router"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "router", Image: lab.EnvImage}}},
		}
		for _, namespace := range []string{"fission", ns.Name} {
			_, err := manifest.Admit(t, namespace, bystander)
			require.NoError(t, err)
		}
		storage := manifest.PodOf(manifest.Deployment(t, "storagesvc"))
		storage.Labels["nswatcher.fission.io/inject"] = "false"
		_, err := manifest.Admit(t, "fission", storage)
		require.ErrorContains(t, err, "inject.nswatcher.fission.io", "the storage service may not opt out with its pruner on")
		for svc, pod := range manifest.Pods(t, manifest.RenderFission(t, "helm", "1.22", "storagesvc: {archivePruner: {enabled: false}}").Run(t)) {
			pod.Labels["nswatcher.fission.io/inject"] = "false"
			admitted, err := manifest.Admit(t, "fission", pod)
			require.NoError(t, err, svc)
			assert.Nil(t, lab.SidecarOf(admitted), svc)
		}

		failsNoCall(t, func() {
			lab.Kubectl(t, "patch", "deployment", "router", "-p", faults.OptOut)
			lab.Kubectl(t, "rollout", "status", "deployment", "router", "--timeout=2m")
		}, static)

		assert.Nil(t, lab.SidecarOf(lab.ComponentPod(t, "router")))
		lab.WaitStatus(t, managed.Path, http.StatusNotFound)
		lab.WaitServed(t, static.Path, static.Code)
		requireFissionsPruner(t, false)
	})

	t.Run("all restart with the injector last, and none runs uninjected", func(t *testing.T) {
		lab.Kubectl(t, "patch", "deployment", "router", "-p", faults.OptIn)
		lab.Kubectl(t, "delete", "pods", "-l", "svc", "--wait=false")
		// The old ReplicaSet of the router is in the emergency exit until the new one has pods.
		selector := installSelector + ",!nswatcher.fission.io/inject"
		lab.Consistently(t, 2*time.Second, "Fission to wait for the injector", func() error {
			if pods := lab.Pods(t, "fission", selector); len(pods) > 0 {
				return fmt.Errorf("%s was created", pods[0].Name)
			}
			return nil
		})
		// Each change makes the controller try again and double its delay, here to a quarter of an hour.
		for refusal := range 18 {
			lab.Kubectl(t, "annotate", "--overwrite", "replicasets", "-l", "svc=timer", fmt.Sprint("lab.local/refusal=", refusal))
		}
		lab.Kubectl(t, "wait", "deployment/router", "--timeout=2m", fmt.Sprint("--for=jsonpath={.status.observedGeneration}=", manifest.Deployment(t, "router").Generation))
		want := installRevisions(t, 0)

		lab.Kubectl(t, "scale", "deployment", "nswatcher-injector", "--replicas=2")
		lab.Settle(t)

		installRequireSidecars(t, true)
		assert.Equal(t, want, installRevisions(t, 0), "no pod needed replacing")
		served(t)
	})

	t.Run("an uninstall leaves stock Fission, whose pruner cannot come back while a tenant has an archive", func(t *testing.T) {
		cli.ForArchives(t, lab.Managed(t)).CreateLargeFunction()
		install.Values += "\nstandbys: {replicas: 1}"
		lab.Upgrade(t, install)
		install.NoNswatcher = true
		failsNoCall(t, func() { lab.Upgrade(t, install) }, static)

		installRequireSidecars(t, false)
		requireFissionsPruner(t, false)
		lab.Run(t, "nswatcher", "check", "--pre")
		lab.WaitServed(t, static.Path, static.Code)
		require.NoError(t, lab.Answers(managed.Path, http.StatusNotFound, ""))
		assert.Empty(t, ns.For(t).Get().Status.Conditions)
		assert.Len(t, strings.Fields(lab.Run(t, "kubectl", "-n", ns.Name, "get", "environments,packages,functions,httptriggers", "-o", "name")), 4)
		lab.Eventually(t, "only the archive guard to remain", func() error {
			all := lab.Kubectl(t, "get", "-o", "name", "mutatingwebhookconfigurations,validatingadmissionpolicies,clusterroles,clusterrolebindings,"+
				"roles,serviceaccounts,deployments,pods,jobs,services,secrets,configmaps,leases,networkpolicies,poddisruptionbudgets")
			if strings.Count(all, "nswatcher") != 1 || !strings.Contains(all, "nswatcher-archive-guard") {
				return fmt.Errorf("there are %s", all)
			}
			return nil
		})

		_, err := manifest.Admit(t, "fission", manifest.Pods(t, manifest.RenderFission(t, "helm", "1.22", "").Run(t))["storagesvc"])
		require.ErrorContains(t, err, "storagesvc.archivePruner.enabled=false")
	})

	t.Run("a reinstall takes the namespace up again", func(t *testing.T) {
		lab.Upgrade(t, lab.Install{FissionValues: install.FissionValues})

		installRequireSidecars(t, true)
		assert.Equal(t, "true", manifest.Env(lab.SidecarOf(lab.ComponentPod(t, "storagesvc")), "NSWATCHER_HOST_PRUNER"))
		served(t)
	})
}

// installRequireTrusted shakes hands with one replica, since the API server keeps its old connections.
func installRequireTrusted(t *testing.T, ip string) {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(installBundle(t)))
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "nswatcher-injector.fission.svc", MinVersion: tls.VersionTLS13}}
	connection, err := dialer.DialContext(t.Context(), "tcp", ip+":9443")
	require.NoError(t, err)
	require.NoError(t, connection.Close())
}

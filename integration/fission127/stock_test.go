package fission127

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// The checks here reproduce what Fission 1.27 lacks, in tenants that nswatcher has no part in.

const fissionsOwnLabel = "fission.io/enabled"

func stockTenant(t *testing.T) *lab.Namespace {
	t.Helper()
	ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{fissionsOwnLabel: "true"})
	waitTenantReady(t, ns.Name)
	return ns
}

func checkStockTenancyGaps(t *testing.T) {
	ns := stockTenant(t)
	function := ns.Serve(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	assert.Empty(t, lab.Run(t, "kubectl", "get", "events", "-A", "-o", "name", "--field-selector", "involvedObject.name="+ns.Name), "no Events")

	lab.Run(t, "kubectl", "delete", "rolebinding", "fission-builder", "-n", ns.Name)
	lab.Run(t, "kubectl", "label", "namespace", ns.Name, fissionsOwnLabel+"-")
	lab.Consistently(t, 8*time.Second, "no repair, and no offboarding", func() error {
		if uidOf(t, ns.Name, "rolebinding/fission-builder") != "" {
			return errors.New("the RoleBinding is back")
		}
		return lab.Answers(function.Path, 200, function.Code)
	})

	lab.Run(t, "kubectl", "delete", "fissiontenant", ns.Name)
	assert.NotEmpty(t, lab.Pods(t, ns.Name, "functionName="+function.Name), "the workloads remain")
	lab.Run(t, "kubectl", "delete", "namespace", ns.Name, "--wait=false")
	assert.Contains(t, ns.WaitCondition("NamespaceFinalizersRemaining", corev1.ConditionTrue, "").Message, "fission.io/function-cleanup")
	lab.Consistently(t, 5*time.Second, "the deletion hangs", func() error {
		if uidOf(t, ns.Name, "function/"+function.Name) == "" {
			return errors.New("the Function is gone")
		}
		return nil
	})
	lab.Run(t, "kubectl", "patch", "function", function.Name, "-n", ns.Name, "--type", "merge", "-p", `{"metadata":{"finalizers":null}}`)
}

// checkStockPrunerGap runs a second storage service, as Fission's chart makes it, on a store of its own.
func checkStockPrunerGap(t *testing.T) {
	tenant, store := stockTenant(t), lab.DirectoryForPods(t)
	ofTenant, ofStatic := referencedArchive(t, tenant, store), referencedArchive(t, lab.Static(t), store)

	deployment, err := lab.Kube.AppsV1().Deployments(lab.FissionNamespace()).Get(t.Context(), "storagesvc", metav1.GetOptions{})
	require.NoError(t, err)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: lab.UniqueName(t)}, Spec: deployment.Spec.Template.Spec}
	pod.Spec.Volumes = []corev1.Volume{{Name: "fission-storage", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: store}}}}
	env := pod.Spec.Containers[0].Env
	env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == "PRUNE_INTERVAL" })].Value = "1" // minute, the least
	_, err = lab.Kube.CoreV1().Pods(deployment.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { lab.Run(t, "kubectl", "delete", "pod", pod.Name, "-n", deployment.Namespace, "--now") })

	lab.Within(t, time.Minute+lab.Timeout, "the tenant's archive to be pruned", func() error {
		if _, err := os.Stat(ofTenant); err == nil {
			return errors.New("it is still there")
		}
		return nil
	})
	assert.FileExists(t, ofStatic)
}

// referencedArchive puts an old file in the store, and a Package that needs it in the namespace.
func referencedArchive(t *testing.T, ns *lab.Namespace, store string) string {
	t.Helper()
	file := filepath.Join(store, "fission-functions", ns.Name)
	lab.Run(t, "mkdir", "-p", "-m", "777", filepath.Dir(file))
	lab.Run(t, "touch", "-d", "1 hour ago", file)
	link := "http://storagesvc/v1/archive?id=" + url.QueryEscape("/fission"+strings.TrimPrefix(file, store))
	_, err := lab.Fission.CoreV1().Packages(ns.Name).Create(t.Context(), &fv1.Package{
		ObjectMeta: ns.Meta(""),
		Spec: fv1.PackageSpec{
			Environment: fv1.EnvironmentReference{Namespace: ns.Name, Name: "none"},
			Deployment:  fv1.Archive{Type: fv1.ArchiveTypeUrl, URL: link},
		},
		Status: fv1.PackageStatus{BuildStatus: fv1.BuildStatusSucceeded, LastUpdateTimestamp: metav1.Now()},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return file
}

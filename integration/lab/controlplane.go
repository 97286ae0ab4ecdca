package lab

import (
	"errors"
	"fmt"
	"os"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// hasNode is false on a cluster that is only a control plane.
var hasNode = sync.OnceValue(func() bool {
	kind, _ := os.ReadFile(clusterPath("kind"))
	return string(kind) != "control-plane\n"
})

// sidecarsWithoutNode are the sidecars that onboard a namespace and report on it.
var sidecarsWithoutNode = []string{"executor", "router"}

// convergeWithoutNode installs the chart, with Fission's objects beside it, and runs the sidecars as plain processes.
// They end with this process, so it starts from an empty cluster. After that only values that replace no pod may change.
func convergeWithoutNode(want Install) error {
	first := installed.Swap(&want) == nil
	if _, err := os.Stat(clusterPath("install.json")); first && err == nil {
		if err := cluster("reset"); err != nil {
			return err
		}
	}
	installChart := func() error {
		// With no Fission binary, the sidecars must be told its version.
		return helmUpgrade(want.Namespace, "nswatcher", want.Chart(), want.Values, "-f", Path("integration/values/nswatcher.yaml"), "--set", "fissionVersion=1.22.0")
	}
	err := errors.Join(state{Install: want}.write(), installChart())
	if err == nil && first {
		// The injector's webhook is registered again once Fission's pods exist.
		err = errors.Join(removeWebhooks(), startSidecars(want), installChart())
	}
	if err != nil {
		return err
	}
	return poll(Timeout, "the sidecars", func() error {
		pods, err := Kube.CoreV1().Pods(want.Namespace).List(background, metav1.ListOptions{FieldSelector: "status.phase=Running"})
		if err != nil {
			return err
		}
		return settingsAreInForce(want.Namespace, pods.Items)
	})
}

// removeWebhooks lets through what the webhooks would, since nothing serves them.
func removeWebhooks() error {
	return run("kubectl", "delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all")
}

func startSidecars(install Install) error {
	const script = `set -euo pipefail
kubectl -n "$1" get configmap nswatcher -o 'jsonpath={.data.injection\.json}' >"$CLUSTER_DIR/injection.json"
helm template fission "$2" -n "$1" --no-hooks --kube-version 1.34.0 -f "$3" | nswatcher inject --config "$CLUSTER_DIR/injection.json" >"$CLUSTER_DIR/fission.yaml"
kubectl config view --raw >"$CLUSTER_DIR/fission.conf"
kubectl config set-context lab --namespace "$1" --kubeconfig "$CLUSTER_DIR/fission.conf"
kubectl apply --server-side -f "$CLUSTER_DIR/fission.yaml" --kubeconfig "$CLUSTER_DIR/fission.conf"`
	err := errors.Join(
		prepareFission(install),
		run("bash", "-c", script, "bash", install.Namespace, FissionChart(install.Fission), Path("integration/values/fission.yaml")),
		removeWebhooks(),
		// Fission's executor makes this account in its static namespaces.
		run("kubectl", "create", "serviceaccount", "fission-fetcher", "-n", StaticNamespace))
	if err != nil {
		return err
	}
	for i, component := range sidecarsWithoutNode {
		if err := runSidecar(install.Namespace, component, fmt.Sprint("10.88.0.", 2+i)); err != nil {
			return fmt.Errorf("running the %s's sidecar: %w", component, err)
		}
	}
	return nil
}

package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
)

// WaitBuild waits for a Package's status, and stops at an unexpected failure.
func (c User) WaitBuild(name string, status fv1.BuildStatus) {
	c.t.Helper()
	lab.Eventually(c.t, fmt.Sprintf("the build of %s to be %s", name, status), func() error {
		built, err := lab.Fission.CoreV1().Packages(c.Name).Get(c.t.Context(), name, metav1.GetOptions{})
		if err == nil && built.Status.BuildStatus != status {
			require.NotEqualValues(c.t, fv1.BuildStatusFailed, built.Status.BuildStatus, built.Status.BuildLog)
			return fmt.Errorf("it is %s", built.Status.BuildStatus)
		}
		return err
	})
}

// WaitPods waits until exactly so many pods match.
func (c User) WaitPods(selector string, count int) {
	c.t.Helper()
	lab.Eventually(c.t, fmt.Sprintf("%d pods with %s", count, selector), func() error {
		if pods := lab.Pods(c.t, c.Name, selector); len(pods) != count {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
}

// WaitShard waits until a component has a shard for the namespace, and returns it.
func (c User) WaitShard(svc string) lab.Process {
	c.t.Helper()
	return c.WaitShards(svc, 1)[0]
}

// WaitShards waits until a component has exactly so many shards for the namespace.
func (c User) WaitShards(svc string, count int) []lab.Process {
	c.t.Helper()
	var shards []lab.Process
	lab.Eventually(c.t, fmt.Sprintf("%d %s shards", count, svc), func() error {
		if shards = lab.Shards(c.t, lab.ComponentPod(c.t, svc), c.Name); len(shards) != count {
			return fmt.Errorf("there are %d", len(shards))
		}
		return nil
	})
	return shards
}

// WaitObjects waits until the namespace has exactly so many objects that kubectl finds with the arguments.
func (c User) WaitObjects(count int, query ...string) {
	c.t.Helper()
	lab.Eventually(c.t, fmt.Sprintf("%d of %v", count, query), func() error {
		found := strings.Fields(lab.Run(c.t, slices.Concat([]string{"kubectl", "get", "-n", c.Name, "-o", "name", "--ignore-not-found"}, query)...))
		if len(found) != count {
			return fmt.Errorf("there are %v", found)
		}
		return nil
	})
}

// PutSecret creates or changes a Secret with the one key "value".
func (c User) PutSecret(name, value string) {
	c.t.Helper()
	secrets := lab.Kube.CoreV1().Secrets(c.Name)
	_, err := secrets.Apply(c.t.Context(), applycorev1.Secret(name, c.Name).WithData(map[string][]byte{"value": []byte(value)}), asTester)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = secrets.Delete(context.Background(), name, metav1.DeleteOptions{}) })
}

// PutConfigMap is PutSecret for a ConfigMap.
func (c User) PutConfigMap(name, value string) {
	c.t.Helper()
	configMaps := lab.Kube.CoreV1().ConfigMaps(c.Name)
	_, err := configMaps.Apply(c.t.Context(), applycorev1.ConfigMap(name, c.Name).WithData(map[string]string{"value": value}), asTester)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = configMaps.Delete(context.Background(), name, metav1.DeleteOptions{}) })
}

// CreateService makes a Service for a watch trigger to see.
func (c User) CreateService(name string) (remove func()) {
	c.t.Helper()
	services := lab.Kube.CoreV1().Services(c.Name)
	_, err := services.Create(c.t.Context(), &corev1.Service{ObjectMeta: c.Meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	remove = func() { _ = services.Delete(context.Background(), name, metav1.DeleteOptions{}) }
	c.t.Cleanup(remove)
	return remove
}

// WaitCanary waits for a canary's status, and then checks the weights of its trigger.
func (c User) WaitCanary(name, status string, weights map[string]int) {
	c.t.Helper()
	lab.Eventually(c.t, "canary "+name+" to be "+status, func() error {
		canary, err := lab.Fission.CoreV1().CanaryConfigs(c.Name).Get(c.t.Context(), name, metav1.GetOptions{})
		if err == nil && canary.Status.Status != status {
			return fmt.Errorf("it is %s", canary.Status.Status)
		}
		return err
	})
	trigger, err := lab.Fission.CoreV1().HTTPTriggers(c.Name).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	assert.Equal(c.t, weights, trigger.Spec.FunctionReference.FunctionWeights)
}

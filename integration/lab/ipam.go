package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodWithIP waits until a dead pod's IP is free, and starts a pod that has it and serves the code on port 8888.
// Namespace.Calls knows the pod by its name. No other pod may be starting, so the test must have called Use.
func (n *Namespace) PodWithIP(ip, code string) *corev1.Pod {
	n.t.Helper()
	// The host-local plugin keeps a file for each IP in use, and hands out the first free one after the last it gave.
	lease, cursor := clusterPath("ipam", "lab", ip), clusterPath("ipam", "lab", "last_reserved_ip.0")
	Eventually(n.t, ip+" to be free", func() error {
		if _, err := os.Stat(lease); !errors.Is(err, os.ErrNotExist) {
			return errors.Join(err, errors.New("a pod has it"))
		}
		return nil
	})
	last, err := os.ReadFile(cursor)
	require.NoError(n.t, err)
	require.NoError(n.t, os.WriteFile(cursor, []byte(netip.MustParseAddr(ip).Prev().String()), 0o600))
	defer func() { require.NoError(n.t, os.WriteFile(cursor, last, 0o600)) }()

	pod := &corev1.Pod{ObjectMeta: n.Meta(""), Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(1)),
		Containers:                    []corev1.Container{{Name: "function", Image: EnvImage, Args: []string{code}}},
	}}
	pod.Labels["functionName"] = pod.Name
	pods, name := Kube.CoreV1().Pods(n.Name), pod.Name
	_, err = pods.Create(background, pod, metav1.CreateOptions{})
	require.NoError(n.t, err)
	Eventually(n.t, "pod "+name+" to be ready", func() error {
		if pod, err = pods.Get(background, name, metav1.GetOptions{}); err == nil && !IsReady(pod) {
			return fmt.Errorf("it is %s", pod.Status.Phase)
		}
		return err
	})
	require.Equal(n.t, ip, pod.Status.PodIP)
	// The node would otherwise go on sending to the dead pod's MAC address for most of a minute.
	Run(n.t, "ip", "neighbour", "flush", "to", ip)
	return pod
}

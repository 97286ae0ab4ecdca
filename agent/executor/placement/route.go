package placement

import (
	"net"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/routerbridge/executorclient"
)

// Leases are those of all sidecars and shard pods.
type Leases = mirror.Mirror[*coordinationv1.Lease]

// WatchLeases watches nswatcher's Leases in Fission's namespace.
func WatchLeases(client kubernetes.Interface, fissionNamespace string) *Leases {
	source := mirror.Select(client.CoordinationV1().RESTClient(), "leases", fissionNamespace, names.ManagedByLabel+"="+names.Product, "")
	return mirror.New(source, &coordinationv1.Lease{}, nil)
}

// Route has the client send each namespace's calls to the pod that holds it. find returns nil for an unknown namespace.
func Route(client *executorclient.Client, leases *Leases, find func(name string) *corev1.Namespace) {
	client.PodOf = func(namespace string) string { return Of(find(namespace)).Lease }
	leases.OnChange(func(before, after *coordinationv1.Lease) {
		switch {
		case after != nil && after.Name == heartbeat.LeaseName(fission.Executor):
			client.SetHolder(holderOf(after)) // A deletion is ignored: the holder keeps working and recreates the Lease.
		case after != nil && IsShardPods(after):
			client.SetShardPod(after.Name, holderOf(after))
		case after == nil && IsShardPods(before):
			client.SetShardPod(before.Name, executorclient.Holder{})
		}
	})
}

// IsShardPods reports whether the Lease belongs to a shard pod.
func IsShardPods(lease *coordinationv1.Lease) bool {
	return strings.HasPrefix(lease.Name, names.ShardPods+"-")
}

func isHeld(lease *coordinationv1.Lease) bool { return ptr.Deref(lease.Spec.HolderIdentity, "") != "" }

func holderOf(lease *coordinationv1.Lease) executorclient.Holder {
	beat := heartbeat.Read(lease)
	if !isHeld(lease) || beat.PodIP == "" {
		return executorclient.Holder{}
	}
	return executorclient.Holder{Address: net.JoinHostPort(beat.PodIP, strconv.Itoa(names.GatewayPort)), UID: beat.PodUID}
}

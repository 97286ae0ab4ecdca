package sidecar

import (
	"fmt"
	"net"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/mirror"
)

// unacknowledgedTimeout closes a connection whose data has gone unacknowledged for this long. Otherwise the kernel would
// keep a write during a network partition, and deliver it after another pod has taken over.
const unacknowledgedTimeout = heartbeat.Lapse - heartbeat.FenceAfter

// forWriting returns a copy of config whose clients each open a connection of their own, with that timeout.
func forWriting(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Dial = (&net.Dialer{Timeout: 5 * time.Second, Control: dropUnacknowledged}).DialContext
	return config
}

func newClient(config *rest.Config) (kubernetes.Interface, error) {
	config = forWriting(config)
	mirror.PreferProtobuf(config)
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("making the Kubernetes client: %w", err)
	}
	return client, nil
}

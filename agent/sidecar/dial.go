package sidecar

import (
	"net"
	"time"

	"k8s.io/client-go/rest"

	"nswatcher/internal/api/heartbeat"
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

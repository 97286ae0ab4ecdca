package lab

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const kubernetesServiceIP = "10.96.0.1"

// SlowAPIServer adds a delay to each request that a pod makes to the API server, until resume or the test's end.
// The control plane, the kubelet and the test itself are not delayed. It follows Use.
func SlowAPIServer(t testing.TB, delay time.Duration) (resume func()) {
	t.Helper()
	ctx, stop := context.WithCancel(background)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", NodeIP+":0")
	require.NoError(t, err)
	go func() {
		for {
			pod, err := listener.Accept()
			if err != nil {
				return
			}
			go relayToAPIServer(ctx, pod, delay)
		}
	}()

	redirect := func(action string) error {
		return run("iptables", "-w", "-t", "nat", action, "PREROUTING", "-d", kubernetesServiceIP, "-p", "tcp", "-j", "DNAT", "--to", listener.Addr().String())
	}
	require.NoError(t, redirect("-I"))
	resume = sync.OnceFunc(func() {
		assert.NoError(t, redirect("-D"))
		assert.NoError(t, listener.Close())
		stop()
	})
	t.Cleanup(resume)
	// Open connections are reset by this, and come back through the relay.
	Run(t, "conntrack", "-D", "-d", kubernetesServiceIP)
	return resume
}

func relayToAPIServer(ctx context.Context, pod net.Conn, delay time.Duration) {
	defer pod.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", NodeIP+":6443")
	if err != nil {
		return
	}
	defer server.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	go func() { copyLate(server, pod, 0); hangUp() }()
	go func() { copyLate(pod, server, delay); hangUp() }()
	<-ctx.Done()
}

// copyLate delays each piece without holding up the next, as a long wire would.
func copyLate(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer close(pieces)
		for {
			data := make([]byte, 16<<10)
			n, err := from.Read(data)
			if err != nil {
				return
			}
			pieces <- piece{data[:n], time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // The other direction notices a broken connection.
	}
}

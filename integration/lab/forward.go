package lab

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// inNetwork calls open in a network namespace. The sockets that it opens stay there.
func inNetwork[T any](path string, open func() (T, error)) (opened T, err error) {
	namespace, err := os.Open(path)
	if err != nil {
		return opened, err
	}
	defer func() { _ = namespace.Close() }()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // The thread stays locked, and so ends with this goroutine.
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			opened, err = open()
		}
	}()
	<-done
	return opened, err
}

// PortForward is the way by which the administrator's CLI reaches a router.
type PortForward struct{ network string }

// ForwardToRouter picks a ready router pod.
func ForwardToRouter(t testing.TB) PortForward {
	t.Helper()
	return PortForward{fmt.Sprintf("/proc/%d/ns/net", Processes(t, ComponentPod(t, "router"), "router")[0].PID)}
}

// Dial connects from inside the pod to its loopback address, as the container runtime does for a port-forward.
func (f PortForward) Dial(ctx context.Context, port string) (net.Conn, error) {
	return inNetwork(f.network, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp4", "127.0.0.1:"+port) })
}

// Fetch calls a path on the router, once.
func (f PortForward) Fetch(path string) (Response, error) {
	request, err := http.NewRequestWithContext(background, http.MethodGet, "http://router"+path, nil)
	if err != nil {
		return Response{}, err
	}
	client := *HTTP
	client.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return f.Dial(ctx, "8888") }}
	return send(&client, request)
}

// Answers is like the function Answers.
func (f PortForward) Answers(path string, status int, body string) error {
	response, err := f.Fetch(path)
	if err != nil {
		return err
	}
	return response.differs(path, status, body)
}

// WaitForwarded is WaitServed through a port-forward, to which /fission-function/ is open.
func WaitForwarded(t testing.TB, path, body string) {
	t.Helper()
	forward := ForwardToRouter(t)
	Eventually(t, fmt.Sprintf("HTTP 200 %.40q", body), func() error { return forward.Answers(path, http.StatusOK, body) })
}

package lab

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// Caller makes connections from inside a function's pod, as that function's code could.
type Caller struct {
	t   testing.TB
	pid string
	// Pod is the function's pod.
	Pod corev1.Pod
}

// CallerIn is the first pod of a function that has been served.
func (n *Namespace) CallerIn(function string) Caller {
	n.t.Helper()
	pods := Pods(n.t, n.Name, "functionName="+function)
	require.NotEmpty(n.t, pods, "the pods of function %s", function)
	return Caller{t: n.t, pid: strconv.Itoa(Processes(n.t, &pods[0], "fetcher")[0].PID), Pod: pods[0]}
}

// For is the same caller in a subtest.
func (c Caller) For(t testing.TB) Caller {
	c.t = t
	return c
}

// Reaches reports whether a TCP connection is accepted within two seconds.
func (c Caller) Reaches(ip, port string) bool {
	c.t.Helper()
	return Try(c.t, "nsenter", "--target", c.pid, "--net", "socat", "-u", "/dev/null", "TCP:"+net.JoinHostPort(ip, port)+",connect-timeout=2").ExitCode == 0
}

// Send makes one request. The response has no header.
func (c Caller) Send(method, url string) Response {
	c.t.Helper()
	output := Run(c.t, "nsenter", "--target", c.pid, "--net",
		"curl", "--silent", "--show-error", "--noproxy", "*", "--max-time", "30", "--write-out", "\n%{http_code}", "--request", method, "--url", url)
	last := strings.LastIndex(output, "\n")
	status, err := strconv.Atoi(output[last+1:])
	require.NoError(c.t, err, output)
	return Response{Status: status, Body: output[:max(last, 0)]}
}

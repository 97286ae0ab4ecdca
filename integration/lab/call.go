package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab/echo"
)

// HTTP opens a connection for each request, so that none is retried or pinned to one router. It follows no redirect.
var HTTP = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true, DialContext: dial},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       Timeout,
}

// dial fails after 10 s if a Service sends it to a pod that is gone; the kernel would try for two minutes.
//
// The node remembers such a connection for as long, with stock Fission too, and sends any other that draws the same
// source port to the same dead pod. The call that failed is counted. Its entry is then deleted, so that the fault
// is not charged to a later test.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if errors.Is(err, syscall.EHOSTUNREACH) || os.IsTimeout(err) {
		host, port, _ := net.SplitHostPort(address)
		// This fails if there is no such entry.
		_ = run("conntrack", "-D", "-p", "tcp", "--state", "SYN_SENT", "-d", host, "--dport", port)
	}
	return connection, err
}

// routerIP is remembered so that calls go on while the API server is away.
var routerIP atomic.Value

func refreshRouterAddress() {
	if service, err := Kube.CoreV1().Services(FissionNamespace()).Get(background, "router", metav1.GetOptions{}); err == nil {
		routerIP.Store(service.Spec.ClusterIP)
	}
}

// RouterURL is the URL of a path on the router's Service.
func RouterURL(path string) string {
	if routerIP.Load() == nil {
		refreshRouterAddress()
	}
	return fmt.Sprint("http://", routerIP.Load(), path)
}

// Response is a whole reply.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Echo decodes the reply of an Echo function.
func (r Response) Echo(t testing.TB) echo.Request {
	t.Helper()
	var request echo.Request
	require.NoError(t, json.Unmarshal([]byte(r.Body), &request), "HTTP %d: %s", r.Status, r.Body)
	return request
}

// Do sends a request and reads the reply.
func Do(request *http.Request) (Response, error) { return send(HTTP, request) }

func send(client *http.Client, request *http.Request) (Response, error) {
	response, err := client.Do(request)
	if err != nil {
		return Response{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return Response{response.StatusCode, response.Header, string(body)}, err
}

// Fetch gets any URL.
func Fetch(url string) (Response, error) {
	request, err := http.NewRequestWithContext(background, http.MethodGet, url, nil)
	if err != nil {
		return Response{}, err
	}
	return Do(request)
}

// Get calls a path on the router, once.
func Get(t testing.TB, path string) Response {
	t.Helper()
	response, err := Fetch(RouterURL(path))
	require.NoError(t, err)
	return response
}

// Answers calls a path on the router once, and says how the reply differs from a status and a body ("" for any).
func Answers(path string, status int, body string) error {
	response, err := Fetch(RouterURL(path))
	if err != nil {
		return err
	}
	return response.differs(path, status, body)
}

func (r Response) differs(path string, status int, body string) error {
	if r.Status != status || body != "" && r.Body != body {
		return fmt.Errorf("GET %s: HTTP %d %.200q", path, r.Status, r.Body)
	}
	return nil
}

// WaitServed calls a path until it answers 200 with the body ("" for any).
func WaitServed(t testing.TB, path, body string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("HTTP 200 %.40q", body), func() error { return Answers(path, http.StatusOK, body) })
}

// WaitStatus calls a path until it answers with the status.
func WaitStatus(t testing.TB, path string, status int) {
	t.Helper()
	Eventually(t, fmt.Sprint("HTTP ", status), func() error { return Answers(path, status, "") })
}

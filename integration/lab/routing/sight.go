package routing

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
)

// TraceID is the trace that the tests' requests claim to belong to.
const TraceID = "4bf92f3577b34da6a3ce929d0e0e4736"

// Sight is a reply, and the request as the function saw it, less what names one namespace, pod or moment.
type Sight struct {
	Status  int
	Header  http.Header
	Body    string
	Trailer http.Header
	Seen    echo.Request
}

// BehindTheBridge is the sight of a call that the bridge leaves to the Fission container, which appends its peer to X-Forwarded-For.
func (s Sight) BehindTheBridge() Sight {
	s.Seen.Header = s.Seen.Header.Clone()
	if forwardedFor := s.Seen.Header["X-Forwarded-For"]; forwardedFor != nil {
		forwardedFor[0] += ", 127.0.0.1"
	}
	return s
}

// SendRaw calls /fission-function/ through a port-forward, because that path is closed to the node.
func SendRaw(t *testing.T, address string, ns *lab.Namespace, request string) Sight {
	head, body, _ := strings.Cut(strings.NewReplacer("/NS", "/"+ns.Name, " NS.", " "+ns.Name+".").Replace(request), "\n\n")
	lines := strings.Split(head, "\n")
	lines[0] += " HTTP/1.1"
	if !strings.Contains(head, "\nHost:") {
		lines = append(lines, "Host: router.test")
	}
	connection := dial(t, address, strings.Contains(lines[0], "/fission-function"))
	defer func() { _ = connection.Close() }()
	require.NoError(t, connection.SetDeadline(time.Now().Add(lab.Timeout)))
	_, err := io.WriteString(connection, strings.ReplaceAll(strings.Join(lines, "\n")+"\n\n"+body, "\n", "\r\n"))
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(connection), &http.Request{Method: strings.Fields(head)[0]})
	require.NoError(t, err, request)
	defer func() { _ = response.Body.Close() }()
	return See(t, ns, response)
}

func dial(t *testing.T, address string, forward bool) net.Conn {
	if !forward {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		require.NoError(t, err)
		return connection
	}
	_, port, _ := strings.Cut(address, ":")
	if port == "80" { // This is the Service's port.
		port = "8888"
	}
	connection, err := lab.ForwardToRouter(t).Dial(t.Context(), port)
	require.NoError(t, err)
	return connection
}

// See reads a response to its end.
func See(t *testing.T, ns *lab.Namespace, response *http.Response) Sight {
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	sight := Sight{Status: response.StatusCode, Header: response.Header, Trailer: response.Trailer, Body: strings.ReplaceAll(string(body), ns.Name, "NS")}
	Blur(sight.Header, "Date")
	sight.Header.Del("Proxy-Status") // Stock Fission has none.
	if location := sight.Header["Location"]; location != nil {
		location[0] = strings.ReplaceAll(location[0], ns.Name, "NS")
	}
	if sight.Header.Get("Content-Type") != "application/json" {
		return sight
	}
	Blur(sight.Header, "Content-Length")
	if sight.Body != "" {
		require.NoError(t, json.Unmarshal([]byte(sight.Body), &sight.Seen))
		sight.Body, sight.Seen.Host = "", "the pod"
		Blur(sight.Seen.Header, "X-Fission-Function-Uid", "X-Fission-Function-Resourceversion")
		if parent := sight.Seen.Header["Traceparent"]; parent != nil {
			parent[0] = blurTraceparent(parent[0])
		}
	}
	return sight
}

// blurTraceparent keeps the flags only in the caller's trace, since a new trace is sampled at random.
func blurTraceparent(parent string) string {
	if !strings.Contains(parent, TraceID) {
		return "a new trace"
	}
	return "the caller's trace, with the flags " + parent[len(parent)-2:]
}

// Blur keeps only that a header is there.
func Blur(header http.Header, names ...string) {
	for _, name := range names {
		if header[name] != nil {
			header[name] = []string{"present"}
		}
	}
}

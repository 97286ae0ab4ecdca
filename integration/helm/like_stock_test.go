package helm

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
	"nswatcher/integration/lab/routing"
)

const routingBigBody = 100 << 20

// routingRequests are sent byte for byte: a request line, then any headers, then any body. NS stands for the namespace.
var routingRequests = map[string]int{
	"GET /NS/exact": 200, "POST /NS/exact\nContent-Type: text/plain\nContent-Length: 5\n\nhello": 200,
	"POST /NS/exact\nTransfer-Encoding: chunked\n\n2\nhe\n3\nllo\n0\n\n": 200, "POST /NS/exact\nContent-Length: 0": 200,
	"PUT /NS/exact": 405, "HEAD /NS/exact": 405, "OPTIONS /NS/exact": 405, "GET /NS/missing": 404, "PUT /NS/missing": 404,
	"HEAD /NS/methods": 200, "OPTIONS /NS/methods": 200, "DELETE /NS/methods": 200, "GET /NS/methods": 405,
	"GET /NS/users/ann": 200, "GET /NS/users/": 404, "GET /NS/users/ann/more": 404, "PUT /NS/users/ann": 405,
	"GET /NS/orders/12.json": 200, "GET /NS/orders/ab.json": 404, "GET /NS/tree/a/b/c": 200,
	"GET /NS/strip": 200, "GET /NS/strip/": 200, "GET /NS/strip/a/b": 200, "GET /NS/stripped": 404,
	"GET /NS/keep": 404, "GET /NS/keep/": 200, "GET /NS/keep/a/b": 200,
	"GET /hosted\nHost: NS.example.com": 200, "GET /hosted\nHost: NS.example.com:8080": 200, "PUT /hosted\nHost: NS.example.com": 405,
	"GET /hosted": 404, "GET /hosted\nHost: NS.EXAMPLE.com": 404,
	"GET /NS/exact/": 404, "GET //NS/exact?a=1": 301, "GET /NS//exact": 301, "GET /NS/strip/../exact": 301, "GET /NS/strip/%2e%2e/exact": 301,
	"GET /NS/%65xact": 200, "GET /NS/users/a%2Fb": 404, "GET /NS/keep/a%2Fb%20c": 200, "GET /NS/strip/a%2Fb%25": 200, "GET /NS/keep/%zz": 400,
	"GET /NS/caf%C3%A9": 200, "GET /NS/café": 200, "GET /NS/users/%E6%97%A5%E6%9C%AC": 200, "GET /NS/keep/a;b=c/[d]|e": 200,
	"GET /NS/exact?": 200, "GET /NS/exact?b=2&a=1&a=&c": 200, "GET /NS/exact?a=1;b=%zz&&=+%20?": 200,
	"GET /NS/exact\nX-Forwarded-For: 192.0.2.1\nX-Forwarded-For: 192.0.2.2\nX-Forwarded-Proto: https\nX-Forwarded-Port: 443": 200,
	"GET /NS/exact\nX-Forwarded-Host: shop.example.com":                                                                      200, "GET /NS/exact\nForwarded: for=192.0.2.1;proto=https": 200,
	"GET /NS/exact\nTraceparent: 00-" + routing.TraceID + "-00f067aa0ba902b7-01\nTracestate: a=b\nBaggage: c=d":                               200,
	"GET /NS/exact\nUser-Agent: test\nAccept-Encoding: br\nCookie: a=b\nCookie: c=d\nAuthorization: Basic eDp5\nX-Empty:":                     200,
	"GET /NS/exact\nConnection: X-Hop\nX-Hop: 1\nTe: trailers":                                                                                200,
	"GET /NS/exact\nTraceparent: 00-" + routing.TraceID + "-00f067aa0ba902b7-00":                                                              200,
	"GET /NS/users/ann\nX-Fission-Params-Name: bob\nX-Fission-Params-Other: kept\nX-Fission-Function-Name: other\nX-Fission-Full-Url: /other": 200,
	"GET /NS/exact\nHost: [2001:db8::1]:8080":                                                                                                 200, "GET /NS/exact\nHost: 192.0.2.1": 200, "GET /NS/exact\nForwarded:\nX-Forwarded-For:": 200,
	"GET /NS/shops/one/cart": 200, "GET /NS/strip/a%2Fb": 200, "GET http://shop.example.com/NS/strip/a?b=c": 200,
	"GET /NS/reply?status=201&header=Set-Cookie:a=b&header=Set-Cookie:c=d&body=%3Chtml%3E": 201, "GET /NS/reply?status=204": 204,
	"GET /NS/reply?status=302&header=Location:/elsewhere": 302, "GET /NS/reply?status=304": 304, "GET /NS/reply?status=404&body=mine": 404,
	"GET /NS/reply?status=429&header=Retry-After:1": 429, "POST /NS/reply?status=503&body=busy\nContent-Length: 0": 503,
	"GET /NS/reply?header=Keep-Alive:timeout=5&header=Content-Encoding:br&body=text": 200,
	"GET /NS/reply?trailer=X-Sum:1&body=text\nTe: trailers":                          200,
	"GET /NS/reply?gzip&header=Content-Type:text/plain&body=text":                    200, "GET /NS/reply?gzip&header=Content-Type:text/plain&body=text\nAccept-Encoding: gzip": 200,
	"GET /fission-function/NS/echo/": 200, "GET /fission-function/NS/echo/a%2Fb": 200, "GET /fission-function/NS/echoes": 404,
	"GET /fission-function/NS": 404, "POST /fission-function/NS/echo\nX-Fission-Timer-Name: tick\nContent-Length: 2\n\nhi": 200,
	"GET /fission-function/NS/echo": 200, "PATCH /fission-function/NS/echo/a/b?c=d": 200, "GET /fission-function/NS/missing": 404,
	"GET /NS/ingress": 200, "GET /": 200, "GET /router-healthz": 200, "POST /router-healthz": 405,
}

// compareWithStock records how stock Fission answers. The result, run once nswatcher is installed, compares its answers.
func compareWithStock(t *testing.T) func(*testing.T) {
	var stock map[string]routing.Sight
	t.Run("stock Fission's answers are recorded", func(t *testing.T) { stock = routingObserve(t, lab.Static(t), http.StatusInternalServerError) })
	require.NotEmpty(t, stock)
	return func(t *testing.T) {
		agent := lab.Agent(t, lab.ComponentPod(t, "router"))
		peak := agent.PeakRSS()
		compare := func(namespace func(testing.TB) *lab.Namespace) func(*testing.T) {
			return func(t *testing.T) {
				for request, sight := range routingObserve(t, namespace(t), http.StatusGatewayTimeout) {
					assert.Equal(t, stock[request], sight, request)
				}
			}
		}
		lab.SideBySide(t, "through the bridge", map[string]func(*testing.T){"static": compare(lab.Static), "managed": compare(lab.Managed)})
		t.Logf("the sidecar's peak memory went from %d MB to %d MB", peak>>20, agent.PeakRSS()>>20)
		assert.Less(t, agent.PeakRSS()-peak, int64(routingBigBody/4), "bodies are streamed")
	}
}

func routingDeploy(t *testing.T, ns *lab.Namespace) {
	base := "/" + ns.Name
	ns.Function(lab.Function{Name: "echo", Code: lab.Echo})
	ns.Deploy(lab.Function{Name: "homeless", Environment: "missing", Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout = 2 }})
	others := map[string]string{"reply": lab.Reply, "emit": lab.Emit, "stream": lab.Stream, "socket": lab.WebSocket, "sleep": lab.Sleep, "slow": lab.Sleep}
	for name, code := range others {
		ns.Deploy(lab.Function{Name: name, Code: code, Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) {
			f.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 1
			if name == "slow" {
				f.Spec.FunctionTimeout = 2
			}
		}})
	}
	weighted := fv1.FunctionReference{Type: fv1.FunctionReferenceTypeFunctionWeights, FunctionWeights: map[string]int{"echo": 50, "sleep": 50}}
	ns.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: base + "/weighted", FunctionReference: weighted})
	for _, spec := range []fv1.HTTPTriggerSpec{
		{RelativeURL: base + "/methods", Method: "DELETE", Methods: []string{"HEAD", "OPTIONS"}},
		{RelativeURL: base + "/users/{name}", Method: "GET"},
		{RelativeURL: base + "/orders/{id:[0-9]+}.json"},
		{RelativeURL: base + "/tree/{rest:.*}"},
		{RelativeURL: base + "/café"},
		{RelativeURL: "/hosted", Host: ns.Name + ".example.com"},
		{Prefix: new(base + "/strip")},
		{Prefix: new(base + "/shops/{shop}/")},
		{Prefix: new(base + "/keep/"), KeepPrefix: true},
	} {
		spec.FunctionReference = lab.Ref("echo")
		ns.Trigger("", spec)
	}
	ns.Trigger(ns.Name, fv1.HTTPTriggerSpec{
		RelativeURL: base + "/ingress", FunctionReference: lab.Ref("echo"), CreateIngress: true,
		IngressConfig: fv1.IngressConfig{Host: "shop.example.com", Path: base, TLS: "certificate", Annotations: map[string]string{"a": "b"}},
	})
	ns.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: base + "/exact", FunctionReference: lab.Ref("echo")})

	lab.WaitServed(t, base+"/exact", "")
	for name := range others {
		status := http.StatusOK
		if name == "socket" {
			status = http.StatusBadRequest // for want of an Upgrade header
		}
		lab.WaitStatus(t, base+"/"+name, status)
	}
}

// routingObserve expects a status for a timeout, because Fission 1.22 does not recognise its own as one.
func routingObserve(t *testing.T, ns *lab.Namespace, timedOut int) map[string]routing.Sight {
	routingDeploy(t, ns)
	base, sights := "/"+ns.Name, map[string]routing.Sight{}
	for request, status := range routingRequests {
		sights[request] = routing.SendRaw(t, strings.TrimPrefix(lab.RouterURL(":80"), "http://"), ns, request)
		assert.Equal(t, status, sights[request].Status, request)
	}

	assert.Equal(t, timedOut, lab.Get(t, base+"/slow?for=1m").Status)
	homeless := lab.Get(t, base+"/homeless") // Its Environment does not exist, and the bridge adds that reason to the text.
	assert.Equal(t, http.StatusInternalServerError, homeless.Status)
	assert.Regexp(t, "^"+routing.Failure, homeless.Body)

	upload, err := http.NewRequestWithContext(t.Context(), http.MethodPost, lab.RouterURL(base+"/exact"), io.LimitReader(rand.NewChaCha8([32]byte{}), routingBigBody))
	require.NoError(t, err)
	upload.ContentLength = routingBigBody
	upload.Header.Set("Expect", "100-continue")
	sights["upload"] = routing.See(t, ns, routingOpen(t, upload)) //nolint:bodyclose // routing.See closes it.
	assert.EqualValues(t, routingBigBody, sights["upload"].Seen.BodyLength)

	download, hash := routingOpenPath(t, fmt.Sprint(base, "/emit?bytes=", routingBigBody)), sha256.New() //nolint:bodyclose // routing.See closes it.
	_, err = io.Copy(hash, download.Body)
	require.NoError(t, err)
	assert.Equal(t, sights["upload"].Seen.BodySHA256, fmt.Sprintf("%x", hash.Sum(nil)), "both are the same random bytes")
	sights["download"] = routing.See(t, ns, download)

	sights["stream"] = routing.See(t, ns, routingOpenPath(t, base+"/stream?lines=3&every=10ms")) //nolint:bodyclose // routing.See closes it.
	endless := routingOpenPath(t, base+"/stream?lines=2&every=1h")
	line, err := bufio.NewReader(endless.Body).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "line 0\n", line, "a line arrives before the reply ends")
	require.NoError(t, endless.Body.Close())

	sights["websocket"] = routingWebSocket(t, base+"/socket")
	routingRequireAbandoned(t, ns)

	bodies := map[bool]bool{}
	for range 60 {
		reply := lab.Get(t, base+"/weighted")
		require.Equal(t, http.StatusOK, reply.Status)
		bodies[reply.Body == "slept"] = true
	}
	assert.Len(t, bodies, 2, "both weighted functions answer")

	ingress := routing.WaitIngress(t, ns.Name, base)
	sights["ingress"] = routing.Sight{Body: strings.ReplaceAll(fmt.Sprint(ingress.Spec.String(), routing.StockLabels(ingress), ingress.Annotations), ns.Name, "NS")}
	return sights
}

func routingOpen(t *testing.T, request *http.Request) *http.Response {
	request.Host = "router.test"
	response, err := lab.HTTP.Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func routingOpenPath(t *testing.T, path string) *http.Response {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, lab.RouterURL(path), nil)
	require.NoError(t, err)
	return routingOpen(t, request)
}

func routingWebSocket(t *testing.T, path string) routing.Sight {
	socket, response, err := websocket.DefaultDialer.DialContext(t.Context(), "ws"+strings.TrimPrefix(lab.RouterURL(path), "http"), nil)
	require.NoError(t, err)
	defer func() { _ = errors.Join(response.Body.Close(), socket.Close()) }()
	require.NoError(t, socket.SetReadDeadline(time.Now().Add(lab.Timeout)))
	require.NoError(t, socket.WriteMessage(websocket.TextMessage, []byte("ping")))
	_, message, err := socket.ReadMessage()
	require.NoError(t, err)
	assert.Equal(t, "ping", string(message))
	routing.Blur(response.Header, "Sec-Websocket-Accept")
	return routing.Sight{Status: response.StatusCode, Header: response.Header}
}

// routingRequireAbandoned hangs up on calls that would last well within the function's own timeout.
func routingRequireAbandoned(t *testing.T, ns *lab.Namespace) {
	lab.Eventually(t, "the function to see its caller go", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, lab.RouterURL("/"+ns.Name+"/sleep?for=20s"), nil)
		require.NoError(t, err)
		_, err = lab.Do(request)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		if !slices.ContainsFunc(ns.Calls("sleep"), func(call echo.Request) bool { return call.Abandoned }) {
			return errors.New("no call was abandoned")
		}
		return nil
	})
}

package invoker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/net/http/httpguts"

	"nswatcher/internal/proxy"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/executorclient"
)

var (
	copyBuffers  = &proxy.Buffers{Size: 32 << 10}
	errNoAddress = errors.New("the executor gave no address for the function")
	errTimedOut  = errors.New("the function has exceeded its timeout")
	// proxyLog is at debug level, because an interrupted response is caused by the function or the caller.
	proxyLog = proxy.DebugLog()

	errUpgradeRefused = errors.New("the function has switched protocols, but the request is no WebSocket handshake")
)

// call is one request on its way to a function. It is the transport of its own ReverseProxy.
type call struct {
	*Invoker
	route    Route
	request  *http.Request
	function *function

	// ctx is the request's context, which has the span.
	ctx    context.Context
	span   trace.Span
	began  time.Time
	status int
	// outcome is how far the call has got.
	outcome Outcome
	// endTry cancels the function's timeout and frees the connection. It is nil until the function has responded.
	endTry func()
}

func (c *call) proxy(w http.ResponseWriter) {
	c.began = time.Now()
	defer func() {
		if c.endTry != nil {
			c.endTry()
		}
	}()
	forwarder := httputil.ReverseProxy{
		Rewrite: c.rewrite, Transport: c, ModifyResponse: c.accept, ErrorHandler: c.fail, BufferPool: copyBuffers, ErrorLog: proxyLog,
	}
	// Without this, the server discards the rest of the request's body when a function begins its reply.
	_ = http.NewResponseController(w).EnableFullDuplex()
	forwarder.ServeHTTP(w, c.request)
	// The server can then take the connection's next request only if the handler has finished with the body.
	// A caller that sent Expect may never send one, and its connection is closed instead.
	if c.request.ContentLength != 0 && c.request.Header.Get("Expect") == "" {
		_ = c.request.Body.Close()
	}
}

// RoundTrip tries again only while no byte of the request has been sent.
func (c *call) RoundTrip(request *http.Request) (*http.Response, error) {
	var body *proxy.Body
	if request.Body != nil {
		body = proxy.Lend(request.Body)
		request.Body = body
	}
	lender := c.newLender()
	defer lender.finish()
	dialTimeout := c.Config.dialTimeout
	for tries := 1; ; {
		address, err := lender.lend()
		if err != nil {
			c.outcome = Refused
			if _, isRefusal := errors.AsType[*executorclient.RefusedError](err); isRefusal || errors.Is(err, executorclient.ErrDeleted) {
				c.outcome = CannotRun
			} else if c.ctx.Err() != nil && !c.Executor.HasHolder() {
				c.outcome = Stranded
			}
			return nil, fmt.Errorf("%w: %w", errNoAddress, err)
		}
		conn, err := c.function.connections.get(c.ctx, address, dialTimeout, c.Config.tcpKeepAlive)
		if err == nil {
			response, unsent, err := c.send(conn, request, lender)
			if !unsent || body.WasRead() {
				c.outcome = Unanswered
				return response, err
			}
			continue
		}

		lender.unreachable(err)
		if tries++; tries > c.Config.maxTries {
			c.outcome = Unreachable
			return nil, err
		}
		select {
		case <-time.After(dialTimeout):
			dialTimeout *= time.Duration(c.Config.dialTimeoutFactor)
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		}
	}
}

// send reports unsent if the pod had closed a reused connection before anything was written to it.
func (c *call) send(conn *connection, request *http.Request, lender lender) (_ *http.Response, unsent bool, _ error) {
	ctx, cancel := context.WithTimeoutCause(request.Context(), c.function.Spec.CallTimeout(), errTimedOut)
	request = request.WithContext(ctx)
	request.URL.Host, request.Host = conn.address, conn.address
	request.Close = !conn.owner.keepAlive && !isWebSocket(c.request)
	span := c.startClientSpan(request)

	written := conn.written.Load()
	response, err := conn.RoundTrip(request)
	endClientSpan(span, response, err)
	lender.free()
	if err != nil {
		lender.end()
		conn.finish(false)
		unsent = written > 0 && conn.written.Load() == written && ctx.Err() == nil
		if errors.Is(context.Cause(ctx), errTimedOut) {
			err = errTimedOut
		}
		cancel()
		return nil, unsent, err
	}
	reusable := !request.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols
	c.endTry = func() {
		cancel()
		conn.finish(reusable)
		lender.end()
	}
	return response, false, nil
}

func (c *call) accept(response *http.Response) error {
	if response.StatusCode == http.StatusSwitchingProtocols && !isWebSocket(c.request) {
		return errUpgradeRefused
	}
	delete(response.Header, delivery.ResultHeader)
	c.conclude(Answered)
	c.record(response.StatusCode)
	return nil
}

// conclude reports whether to write the reply.
func (c *call) conclude(outcome Outcome) bool {
	c.outcome = outcome
	return c.route.BeforeReply == nil || c.route.BeforeReply(outcome)
}

// isWebSocket accepts each spelling that RFC 6455 allows, such as Firefox's "Connection: keep-alive, Upgrade".
func isWebSocket(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket") && httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Upgrade")
}

func (c *call) record(status int) {
	c.status = status
	c.metrics.recordCall(c.route, c.function.Name, c.request.Method, status, time.Since(c.began))
}

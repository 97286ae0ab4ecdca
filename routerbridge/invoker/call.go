package invoker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"time"

	"go.opentelemetry.io/otel/trace"

	"nswatcher/internal/proxy"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/executorclient"
)

// connectionWait is the pause before a call whose address was not confirmed asks for another.
const connectionWait = 5 * time.Millisecond

var (
	copyBuffers  = &proxy.Buffers{Size: 32 << 10}
	errNoAddress = errors.New("the executor gave no address for the function")
	// proxyLog is at debug level, because an interrupted response is caused by the function or the caller.
	proxyLog = proxy.DebugLog()

	errUpgradeRefused = errors.New("the request is no WebSocket handshake in the one spelling that Fission accepts")
)

// call is one request on its way to a function. It is the transport of its own ReverseProxy.
type call struct {
	*Invoker
	route    Route
	request  *http.Request
	function *function

	// ctx is the request's context, with the span added.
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
	forwarder.ServeHTTP(w, c.request)
}

// RoundTrip tries again only while no byte of the request has been sent.
func (c *call) RoundTrip(request *http.Request) (*http.Response, error) {
	var body *proxy.Body
	if request.Body != nil {
		body = proxy.Lend(request.Body)
		request.Body = body
	}
	dialTimeout := c.Config.dialTimeout
	for tries := 1; ; {
		loan, err := c.function.source.Borrow(c.ctx, c.traceHeader)
		if err != nil {
			c.outcome = Refused
			if refusal, answered := errors.AsType[*executorclient.ExecutorError](err); answered && refusal.IsAboutFunction() {
				c.outcome = CannotRun
			} else if c.ctx.Err() != nil && !c.Executor.HasHolder(c.route.Namespace) {
				c.outcome = Stranded
			}
			return nil, fmt.Errorf("%w: %w", errNoAddress, err)
		}
		pause := connectionWait
		switch conn, err := c.function.connections.get(c.ctx, loan, dialTimeout, c.Config.tcpKeepAlive); {
		case errors.Is(err, errUnconfirmed):
			loan.Discard()
		case err != nil:
			loan.Discard()
			if tries++; tries > c.Config.maxTries {
				c.outcome = Unreachable
				return nil, err
			}
			pause, dialTimeout = dialTimeout, dialTimeout*time.Duration(c.Config.dialTimeoutFactor)
		default:
			response, unsent, err := c.send(conn, request, loan.Address)
			// Like Fission, free the pod for the next call when the reply begins, so that streams can share one.
			loan.Return()
			if !unsent || body.WasRead() {
				c.outcome = Unanswered
				return response, err
			}
			pause = 0
		}
		select {
		case <-time.After(pause):
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		}
	}
}

// send reports unsent if the pod had closed a reused connection before anything was written to it.
func (c *call) send(conn *connection, request *http.Request, address string) (_ *http.Response, unsent bool, _ error) {
	ctx, cancel := context.WithTimeout(request.Context(), c.function.spec.CallTimeout())
	request = request.WithContext(ctx)
	request.URL.Host, request.Host = address, address
	request.Close = !conn.owner.keepAlive && !isWebSocket(c.request)
	span := c.startClientSpan(request)

	written := conn.written.Load()
	response, err := conn.RoundTrip(request)
	endClientSpan(span, response, err)
	if err != nil {
		conn.finish(false)
		unsent = written > 0 && conn.written.Load() == written && ctx.Err() == nil
		cancel()
		return nil, unsent, err
	}
	reusable := !request.Close && !response.Close && response.StatusCode != http.StatusSwitchingProtocols
	c.endTry = func() {
		cancel()
		conn.finish(reusable)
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

// isWebSocket is as strict as Fission, which refuses "Connection: keep-alive, Upgrade".
func isWebSocket(r *http.Request) bool {
	return r.Header.Get("Upgrade") == "websocket" && r.Header.Get("Connection") == "Upgrade"
}

func (c *call) record(status int) {
	c.status = status
	c.metrics.recordCall(c.route, c.function.Name, c.request.Method, status, time.Since(c.began))
}

// fail responds with the same statuses and texts as Fission's router, so a function's timeout is a 500.
func (c *call) fail(w http.ResponseWriter, _ *http.Request, err error) {
	status, text := http.StatusInternalServerError, "error sending request to function"
	refusal, refused := errors.AsType[*executorclient.ExecutorError](err)
	switch {
	case c.ctx.Err() != nil:
		status, text = proxy.StatusClientClosed, proxy.ClientClosedText
	case refused && refusal.Refusal != "":
		w.Header().Set("Retry-After", "1")
		status, text = http.StatusServiceUnavailable, "nswatcher: "+refusal.Refusal+", as the namespace's conditions explain"
	case refused && c.Config.debug && !refusal.IsRetryable():
		status, text = refusal.Status, refusal.Error()
	case errors.Is(err, errNoAddress) && c.Config.debug:
		text = err.Error()
	}
	if status != proxy.StatusClientClosed {
		slog.WarnContext(c.ctx, "a call to a function failed", "namespace", c.route.Namespace, "function", c.function.Name, "error", err)
	}
	if c.record(status); !c.conclude(c.outcome) {
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}

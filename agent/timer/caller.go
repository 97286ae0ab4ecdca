package timer

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
)

// callTimeout is that of Fission's timer.
const callTimeout = time.Hour

// outcome is what became of one call.
type outcome struct {
	// isRefused is true if the function has certainly not had the call, and may have it later.
	isRefused bool
	// failure is empty after a success. It has nothing that differs from call to call.
	failure string
}

// caller sends ticks through the router.
type caller struct {
	routerURL string
	transport *http.Transport
}

func newCaller(routerURL string) (caller, error) {
	if _, err := url.Parse(routerURL); err != nil {
		return caller{}, fmt.Errorf("reading %s of Fission's container: %w", fission.RouterFlag, err)
	}
	// The probes end a call to a router whose node is lost.
	dialer := net.Dialer{Timeout: 5 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3}}
	return caller{routerURL: strings.TrimSuffix(routerURL, "/"), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext,
		// When a stopping router closes an idle connection, nobody can tell whether a call on it has arrived.
		DisableKeepAlives: true,
	}}, nil
}

// call follows no redirect, with which a function could make the timer call into another namespace.
func (c caller) call(ctx context.Context, term heartbeat.Term, k tick) outcome {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, k.method, c.routerURL+k.target, nil)
	if err != nil {
		return outcome{failure: err.Error()}
	}
	request.Header.Set("X-Fission-Timer-Name", k.about.Name)
	request.Header.Set(heartbeat.TermHeader, term.String())
	delivery.Address(request, k.about.Namespace)

	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		slog.DebugContext(ctx, "a tick got no reply", "namespace", k.about.Namespace, "trigger", k.about.Name, "error", err)
		if !connected.Load() {
			return outcome{isRefused: true, failure: "the router cannot be reached"}
		}
		return outcome{failure: "the router took the call but did not reply, so the function may or may not have run"}
	}
	defer reply.Body.Close()
	// Closing the connection any earlier would cancel a function that streams its reply.
	_, err = io.Copy(io.Discard, reply.Body)
	return outcomeOf(reply, err == nil)
}

func outcomeOf(reply *http.Response, isWhole bool) outcome {
	status := strings.TrimSpace(fmt.Sprint(reply.StatusCode, " ", http.StatusText(reply.StatusCode)))
	switch result := delivery.Result(reply.Header.Get(delivery.ResultHeader)); {
	case result == delivery.Refused:
		return outcome{isRefused: true, failure: "the router answered " + status}
	case result == delivery.CannotRun && reply.StatusCode == http.StatusNotFound:
		return outcome{failure: "the Function in spec.functionref does not exist"}
	case result == delivery.CannotRun:
		return outcome{failure: "the function did not start, and the Events of the Function say why"}
	case reply.StatusCode >= http.StatusBadRequest:
		return outcome{failure: "the call ended with " + status}
	case !isWhole:
		return outcome{failure: "the function's reply was cut short"}
	default:
		return outcome{}
	}
}

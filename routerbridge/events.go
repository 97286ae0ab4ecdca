package routerbridge

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"nswatcher/internal/proxy"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/invoker"
)

// maxHeldBody bounds the memory of a held message. A larger one is left unread while it is held.
const maxHeldBody = 1 << 20

// serveRelayed answers a sidecar's relay, which sends an event again unless the reply says that it may be consumed.
func (b *Bridge) serveRelayed(w http.ResponseWriter, r *http.Request, namespace string) {
	b.serveEvent(w, r, namespace, func(outcome invoker.Outcome) bool {
		w.Header().Set(delivery.ResultHeader, string(resultOf(outcome)))
		return true
	})
}

// serveEvent makes one attempt to call a function of the event's own namespace. See invoker.Route for before.
func (b *Bridge) serveEvent(w http.ResponseWriter, r *http.Request, namespace string, before func(invoker.Outcome) bool) {
	to, served := b.table.MatchOwnFunction(namespace, r.URL.Path)
	if to.Namespace != "" {
		b.serveManaged(w, r, to, before)
		return
	}
	outcome := invoker.Refused
	if served {
		outcome = invoker.CannotRun
	}
	if before == nil || before(outcome) {
		proxy.NoFunction.ServeHTTP(w, r)
	}
}

func resultOf(outcome invoker.Outcome) delivery.Result {
	switch outcome {
	case invoker.Answered, invoker.Unanswered:
		return delivery.Delivered
	case invoker.CannotRun, invoker.Unreachable:
		return delivery.CannotRun
	default:
		return delivery.Refused
	}
}

// serveConnector holds a KEDA connector's call until its function can have it, because a connector moves on to
// the next message whatever the status. At most routes.maxHeld calls wait in a namespace.
func (b *Bridge) serveConnector(w http.ResponseWriter, r *http.Request, namespace string) {
	var body []byte
	var stream *proxy.Body
	if r.ContentLength < 0 || r.ContentLength > maxHeldBody {
		defer r.Body.Close()
		stream = proxy.Lend(r.Body)
	} else {
		// The server notices that a caller has left only once its body has been read.
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			badGateway(w, r, err)
			return
		}
	}
	isHeld := false
	defer func() {
		if isHeld {
			b.stopHolding(namespace)
		}
	}()
	replied := false
	mustReply := func(outcome invoker.Outcome) bool {
		replied = resultOf(outcome) == delivery.Delivered || stream.WasRead()
		if !replied && !isHeld {
			isHeld = b.startHolding(namespace)
			replied = !isHeld
		}
		return replied
	}
	for pauses := backoff.WithContext(delivery.Pauses(), r.Context()); ; {
		if r.Body = stream; stream == nil {
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		b.serveEvent(w, r, namespace, mustReply)
		if replied {
			return
		}
		pause := pauses.NextBackOff()
		if pause == backoff.Stop {
			badGateway(w, r, r.Context().Err())
			return
		}
		time.Sleep(pause)
	}
}

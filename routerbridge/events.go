package routerbridge

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"nswatcher/internal/proxy/delivery"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

// maxHeldBody bounds the memory of a held message. A larger one is streamed, and so gets only one attempt.
const maxHeldBody = 1 << 20

// serveRelayed answers a sidecar's relay, which sends an event again unless the reply says that it may be consumed.
func (b *Bridge) serveRelayed(w http.ResponseWriter, r *http.Request, namespace string) {
	report := func(outcome invoker.Outcome) bool {
		w.Header().Set(delivery.ResultHeader, string(resultOf(outcome)))
		return true
	}
	switch to, served := b.table.MatchOwnFunction(namespace, r.URL.Path); {
	case !served:
		http.NotFound(w, r)
	case to.Namespace == "":
		report(invoker.CannotRun)
		http.NotFound(w, r)
	default:
		b.serveManaged(w, r, to, report)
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
func (b *Bridge) serveConnector(w http.ResponseWriter, r *http.Request, to routes.Target) {
	if r.ContentLength < 0 || r.ContentLength > maxHeldBody {
		b.serveManaged(w, r, to, nil)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		badGateway(w, r, err)
		return
	}
	namespace, isHeld := to.Namespace, false
	defer func() {
		if isHeld {
			b.stopHolding(namespace)
		}
	}()
	replied := false
	mustReply := func(outcome invoker.Outcome) bool {
		replied = resultOf(outcome) == delivery.Delivered
		if !replied && !isHeld {
			isHeld = b.startHolding(namespace)
			replied = !isHeld
		}
		return replied
	}
	for pauses := backoff.WithContext(delivery.Pauses(), r.Context()); ; to, _ = b.table.MatchOwnFunction(namespace, r.URL.Path) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		if to.Namespace != "" {
			b.serveManaged(w, r, to, mustReply)
		}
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

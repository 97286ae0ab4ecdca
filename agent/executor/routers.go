package executor

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"nswatcher/agent/executor/ledger"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/notify"
)

// silenceLimit is how long a router may be without a stream before the pods that it may be calling are replaced.
const silenceLimit = 10 * time.Second

// routers has the streams of a term.
type routers struct {
	term *term
	// heardFromAll is set when the roll call is over. missedOne is set before that if a running router has not answered.
	heardFromAll, missedOne atomic.Bool
	// changed is broadcast when a router has reported for the first time, or its pod has changed.
	changed    notify.Signal
	logRefusal rate.Sometimes

	mu       sync.Mutex
	streams  map[ledger.Router]*stream
	reported sets.Set[ledger.Router]
}

func newRouters(t *term) *routers {
	return &routers{term: t, streams: map[ledger.Router]*stream{}, reported: sets.New[ledger.Router](), logRefusal: rate.Sometimes{Interval: time.Minute}}
}

// running returns the ID of the sidecar's container in each router pod where it runs.
func (r *routers) running() map[ledger.Router]string {
	containers := map[ledger.Router]string{}
	for _, pod := range r.term.fissionPods.All() {
		for _, c := range pod.Status.InitContainerStatuses {
			if pod.Labels[fission.SvcLabel] == fission.Router.Svc && c.Name == names.Product && c.State.Running != nil {
				containers[pod.UID] = c.ContainerID
			}
		}
	}
	return containers
}

// callRoll waits for the routers that may hold slots from the last leader.
func (r *routers) callRoll() {
	awaited := r.running()
	answered := r.changed.AwaitFor(r.term.ctx, silenceLimit, func() bool {
		running := r.running()
		r.mu.Lock()
		defer r.mu.Unlock()
		maps.DeleteFunc(awaited, func(router ledger.Router, container string) bool {
			return r.reported.Has(router) || running[router] != container
		})
		return len(awaited) == 0
	})
	if !answered && r.term.ctx.Err() == nil {
		slog.Warn("some routers have not reported, so the specialized pods are replaced", "podUIDs", slices.Collect(maps.Keys(awaited)))
		r.missedOne.Store(true)
		r.term.forEachTenant((*tenant).sync) // The pods are retired before a report can have them lent.
	}
	r.heardFromAll.Store(true)
	r.term.forEachTenant((*tenant).sync)
}

func (r *routers) send(router ledger.Router, function slots.Function, commands []slots.Command) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.streams[router]; s != nil {
		s.enqueue(function, commands)
	}
}

// serve follows a router's stream, and then settles what becomes of its slots.
func (r *routers) serve(router ledger.Router, connection *wire) {
	first, err := connection.Receive()
	if err != nil {
		return
	}
	ctx, replace := context.WithCancel(r.term.ctx)
	defer replace()
	s := &stream{wire: connection, replace: replace, done: make(chan struct{})}
	r.register(router, s)
	defer r.unregister(router, s)
	defer context.AfterFunc(ctx, connection.Close)()

	r.restart(router, first.Reports)
	go s.send(ctx, func() bool { return r.heardFromAll.Load() && r.term.Lease.Current() })
	hasStopped := r.receive(router, connection)
	container := r.running()[router]
	connection.Close()
	if !hasStopped {
		r.forEachLedger(func(l *ledger.Ledger) { l.Disconnect(router) })
		hasStopped = r.changed.AwaitFor(ctx, silenceLimit, func() bool { return r.running()[router] != container || container == "" })
	}
	switch {
	case ctx.Err() != nil:
	case hasStopped:
		r.forEachLedger(func(l *ledger.Ledger) { l.Forget(router, time.Now()) })
	default:
		slog.Warn("a router is silent, so the pods that it may be calling are replaced", "podUID", router)
		r.term.forEachTenant(func(n *tenant) { n.abandon(router) })
	}
}

// register waits until the router's last stream has no more effect.
func (r *routers) register(router ledger.Router, s *stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for last := r.streams[router]; last != nil; last = r.streams[router] {
		r.mu.Unlock()
		last.replace()
		<-last.done
		r.mu.Lock()
	}
	r.streams[router] = s
}

func (r *routers) unregister(router ledger.Router, s *stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.streams, router)
	close(s.done)
}

// restart replaces all that is known of a router. No slot is lent between forgetting its old use of a function and noting the new.
func (r *routers) restart(router ledger.Router, reports []slots.Report) {
	reported := sets.New[types.UID]()
	for _, use := range reports {
		reported.Insert(use.Function.UID)
		r.term.withTenant(use.Function.Namespace, func(n *tenant) {
			f := n.function(use.Function)
			f.ledger.Forget(router, time.Now())
			f.report(router, use)
		})
	}
	r.term.forEachTenant(func(n *tenant) {
		for uid, f := range n.functions {
			if !reported.Has(uid) {
				f.ledger.Forget(router, time.Now())
				f.plan()
			}
		}
	})
	r.mu.Lock()
	if !r.heardFromAll.Load() {
		r.reported.Insert(router)
	}
	r.mu.Unlock()
	r.changed.Broadcast()
}

// receive returns true if the router has said goodbye, and false if the stream broke.
func (r *routers) receive(router ledger.Router, connection *wire) (hasStopped bool) {
	for {
		message, err := connection.Receive()
		if err != nil || message.Goodbye {
			return err == nil
		}
		for _, use := range message.Reports {
			r.term.withTenant(use.Function.Namespace, func(n *tenant) { n.function(use.Function).report(router, use) })
		}
	}
}

func (r *routers) forEachLedger(change func(*ledger.Ledger)) {
	r.term.forEachTenant(func(n *tenant) {
		for _, f := range n.functions {
			change(f.ledger)
			f.plan()
		}
	})
}

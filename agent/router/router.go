// Package router is the sidecar's role in Fission's router pod. It keeps the route table and the Ingresses up to date,
// serves the bridge on the router's port, and writes the FissionRouted and FissionReady conditions on each namespace.
package router

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/agent/tenancy"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

// Dependencies are what the role works with.
type Dependencies struct {
	FissionNamespace string
	Env              fission.Getenv
	// Command is that of the Fission container.
	Command []string
	Serving fission.Serving
	// Unsupported says why Serving is NotServed.
	Unsupported string
	// FrontRoutes is set if the sidecar has the router's port, and Fission's router has moved to names.MovedRouterPort.
	FrontRoutes bool
	// View is nil unless the Fission container reaches the API server through package tenancy.
	View *tenancy.View
	// Tracing creates spans on behalf of Fission's router.
	Tracing invoker.Tracing

	Live       *settings.Live
	Client     kubernetes.Interface
	Config     *rest.Config
	Reporter   report.Reporter
	Queue      *queue.Queue
	Lease      *lease.Lease
	Namespaces *lifecycle.Namespaces
	Conditions lifecycle.Writer
	Tasks      *sidecar.Tasks
}

// role runs on every replica. Only the holder of the Lease writes.
type role struct {
	Dependencies
	// server and bridge are nil unless the bridge is in front of the Fission container.
	server *routerbridge.Server
	bridge *routerbridge.Bridge
	// managed is nil unless the bridge serves the managed namespaces.
	managed *managedRoutes
	// stopping is set from the moment that the sidecar is told to stop.
	stopping atomic.Bool
	// labelled records when the label was first seen on each namespace that is not Ready yet.
	labelled sync.Map
}

// New starts listening, so that static traffic is forwarded whatever else fails.
func New(d Dependencies) (sidecar.Role, error) {
	r := &role{Dependencies: d}
	role := sidecar.Role{Reconcile: r.reconcile, Ready: r.ready, Drain: r.drain, DrainFissionContainer: r.drainFissionContainer}
	if d.Env.HasTenantController() {
		return role, keepTenantIngresses(d)
	}
	if !d.FrontRoutes {
		return role, nil
	}
	loginPath, authentication, err := readAuthentication()
	if err != nil {
		return role, err
	}
	rules := routes.Rules{Routes: d.Live.Get().RoutesInForce(), LoginPath: loginPath}
	if d.Serving != fission.BySidecars {
		table := routes.NewTable(rules, func(string) {})
		d.Live.Follow(func(now settings.Settings) { table.SetRoutes(now.RoutesInForce()) })
		r.bridge = routerbridge.New(table, nil, containerAddress)
		return role, r.listen(r.bridge)
	}
	if r.managed, err = newManagedRoutes(d, rules, authentication); err != nil {
		return role, err
	}
	r.bridge, role.Calls, role.Metrics = r.managed.bridge, r.managed.bridge.Calls, r.managed.invoker.Metrics()
	prometheus.MustRegister(r.bridge.ScrapeDetector())
	guarded := newCallers(d, r.bridge.OwnerOf).guard(r.bridge)
	return role, r.listen(r.managed.loading.guard(r.managed.leases.refuseEndedTerms(guarded)))
}

var containerAddress = net.JoinHostPort("127.0.0.1", strconv.Itoa(names.MovedRouterPort))

func (r *role) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := r.Namespaces.Get(item.Name)
	register := func(ctx context.Context) error {
		if r.managed == nil {
			return nil
		}
		return r.managed.register(ctx, item.Name)
	}
	var err error
	if r.Lease.IsLeader() && r.Serving != fission.NotServed && isOnboarding(namespace, phase) {
		err = report.Step(report.Join(ctx, condition.TraceOf(namespace)), "register trigger set", register, report.NamespaceAttribute(item.Name))
	} else {
		err = register(ctx)
	}
	if phase != lifecycle.Managed || condition.HasBeenRouted(namespace) {
		r.labelled.Delete(item.Name)
	} else {
		r.labelled.LoadOrStore(item.Name, item.Since)
	}
	if namespace == nil || !r.Lease.IsLeader() {
		return err
	}
	return errors.Join(err, r.writeStatus(ctx, namespace, phase))
}

func (r *role) ready() error {
	switch {
	case r.stopping.Load():
		return errors.New("the sidecar is stopping, and is about to close the router's port")
	case r.managed != nil:
		return r.managed.loading.ready()
	default:
		return nil
	}
}

// drainFissionContainer does nothing if that container does not answer, because it then has no requests to finish.
func (r *role) drainFissionContainer(ctx context.Context) {
	if r.server != nil && r.bridge.ContainerIsHealthy(ctx) {
		r.server.Quiesce(ctx)
	}
}

func (r *role) drain(ctx context.Context) {
	if r.server == nil || r.stopping.Swap(true) {
		return
	}
	r.bridge.StopWaitingForContainer()
	r.server.Drain(ctx)
	if r.managed != nil {
		r.managed.invoker.Stop(ctx)
		r.bridge.AwaitScrape(ctx)
	}
}

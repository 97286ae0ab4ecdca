// Package router is the sidecar's role in Fission's router pod. Package sidecar calls it to reconcile each namespace.
// It keeps the routerbridge table and the Ingresses up to date, serves the bridge on the router's port, and writes
// the FissionRouted and FissionReady conditions on each namespace.
package router

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge"
)

// Role runs on every replica. Only the holder of the Lease writes.
type Role struct {
	*sidecar.Sidecar
	writer condition.Writer
	// server and bridge are nil unless the bridge is in front of the Fission container.
	// routes is nil unless shards serve the managed namespaces.
	server *routerbridge.Server
	bridge *routerbridge.Bridge
	routes *routes

	// stopping is set from the moment that the sidecar is told to stop.
	stopping atomic.Bool
	// labelled records when the label was first seen on each namespace that is not Ready yet.
	labelled sync.Map
}

// New starts listening, so that static traffic is forwarded whatever else fails.
func New(s *sidecar.Sidecar) (sidecar.Role, error) {
	r := &Role{Sidecar: s, writer: s.Writer(condition.Routed, condition.RefusedRoutes, condition.Ready)}
	if fission.Getenv(s.Host.Getenv).HasTenantController() {
		return r, guardIngresses(s)
	}
	if !s.FrontRoutes {
		return r, nil
	}
	loginPath, authentication, err := readAuthentication()
	if err != nil {
		return nil, err
	}
	rules := routerbridge.Rules{Routes: s.Settings.RoutesInForce(), LoginPath: loginPath}
	containerAddress := net.JoinHostPort("127.0.0.1", strconv.Itoa(names.MovedRouterPort))
	if s.Serving != fission.ByShards {
		table := routerbridge.NewTable(rules, func(string) {})
		s.Live.Follow(func(now settings.Settings) { table.SetRoutes(now.RoutesInForce()) })
		r.bridge = routerbridge.New(table, nil, containerAddress)
		return r, r.listen(r.bridge)
	}
	if r.routes, err = newRoutes(s, rules, authentication); err != nil {
		return nil, err
	}
	r.bridge = r.routes.engine.bridge(containerAddress)
	guarded := newCallers(s, r.routes.table.OwnerOf).guard(r.bridge)
	return r, r.listen(r.routes.loading.guard(r.routes.leases.refuseEndedTerms(guarded)))
}

// Reconcile implements sidecar.Role.
func (r *Role) Reconcile(ctx context.Context, name string) error {
	namespace, phase := r.Namespaces.Get(name)
	follow := func(ctx context.Context) error {
		if r.routes == nil {
			return nil
		}
		return errors.Join(r.routes.register(ctx, name), r.routes.cleanUp(ctx, name))
	}
	var err error
	if r.Lease.Held() && r.Serving != fission.NotServed && isOnboarding(namespace, phase) {
		err = report.Step(report.Join(ctx, condition.TraceOf(namespace)), "register trigger set", follow, report.NamespaceAttribute(name))
	} else {
		err = follow(ctx)
	}
	if err != nil && phase == sidecar.Ignored {
		return err // Keep the conditions, so that the next Lease holder knows to finish the clean-up.
	}

	if phase != sidecar.Managed || hasBeenRouted(namespace) {
		r.labelled.Delete(name)
	} else {
		r.labelled.LoadOrStore(name, sidecar.Turn(ctx).Since)
	}
	if namespace == nil || !r.Lease.Held() {
		return err
	}
	return errors.Join(err, r.writeStatus(ctx, namespace, phase))
}

// Ready implements sidecar.Gate.
func (r *Role) Ready() error {
	switch {
	case r.stopping.Load():
		return errors.New("the sidecar is stopping, and is about to close the router's port")
	case r.routes != nil:
		return r.routes.loading.ready()
	default:
		return nil
	}
}

// DrainHost implements sidecar.HostDrainer. If the Fission container does not answer, it has no requests to finish.
func (r *Role) DrainHost(ctx context.Context) {
	if r.server != nil && r.bridge.HostIsHealthy(ctx) {
		r.server.Quiesce(ctx)
	}
}

// Drain implements sidecar.Drainer.
func (r *Role) Drain(ctx context.Context) {
	if r.server == nil || r.stopping.Swap(true) {
		return
	}
	r.bridge.StopWaitingForHost()
	r.server.Drain(ctx)
	if r.routes != nil {
		r.routes.engine.drained(ctx)
	}
}

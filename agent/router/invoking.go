package router

import (
	"context"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/executorclient"
	"nswatcher/internal/fission"
	"nswatcher/internal/invoker"
	"nswatcher/internal/mirror"
	"nswatcher/routerbridge"
)

// invoking is the default engine. The bridge calls functions itself, and the sidecar keeps the Ingresses.
type invoking struct {
	table     *routerbridge.Table
	invoker   *invoker.Invoker
	ingresses *ingressKeeper
}

func newInvoking(r *routes, executor *executorclient.Client, functions *mirror.Mirror[*fission.WholeFunction], authentication invoker.Authentication) *invoking {
	e := &invoking{table: r.table, ingresses: newIngressKeeper(r), invoker: invoker.New(invoker.Options{
		Config: invoker.ReadConfig(r.Host.Getenv, authentication), Executor: executor, Function: functions.Get,
		Tracing: invoker.Tracing{Tracer: r.CallTracer, Propagator: autoprop.NewTextMapPropagator()},
	})}
	r.FissionMetrics = e.invoker.Metrics()
	return e
}

func (e *invoking) bridge(hostAddress string) *routerbridge.Bridge {
	return routerbridge.NewInvoking(e.table, e.invoker, hostAddress)
}

func (e *invoking) triggerChanged(before, after *fission.HTTPTrigger) {
	if before != nil {
		e.invoker.TriggerChanged(before, after)
	}
}

func (e *invoking) functionChanged(before, after *fission.WholeFunction) {
	if before != nil {
		e.invoker.FunctionChanged(before, after)
	}
}

func (*invoking) snapshotChanged(string) {}

func (e *invoking) serve(ctx context.Context, namespace *corev1.Namespace, triggers []*fission.HTTPTrigger) error {
	return e.ingresses.keep(ctx, namespace.Name, triggers)
}

func (e *invoking) stop(namespace string) {
	e.invoker.NamespaceRemoved(namespace)
	e.ingresses.forget(namespace)
}

func (e *invoking) drained(ctx context.Context) { e.invoker.Stop(ctx) }

package router

import (
	"context"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/invoker"
)

// invokerEngine is the default engine. The bridge calls functions itself, and the sidecar reconciles the Ingresses.
type invokerEngine struct {
	table     *routerbridge.Table
	invoker   *invoker.Invoker
	ingresses *ingressKeeper
}

func newInvokerEngine(r *routes, executor *executorclient.Client, functions *mirror.Mirror[*fission.WholeFunction], authentication invoker.Authentication) *invokerEngine {
	e := &invokerEngine{table: r.table, ingresses: newIngressKeeper(r), invoker: invoker.New(invoker.Options{
		Config: invoker.ReadConfig(r.Host.Getenv, authentication), Executor: executor, Function: functions.Get,
		Tracing: invoker.Tracing{Tracer: r.CallTracer, Propagator: autoprop.NewTextMapPropagator()},
	})}
	r.FissionMetrics = e.invoker.Metrics()
	return e
}

func (e *invokerEngine) bridge(containerAddress string) *routerbridge.Bridge {
	return routerbridge.NewInvoking(e.table, e.invoker, containerAddress)
}

func (e *invokerEngine) triggerChanged(before, after *fission.HTTPTrigger) {
	if before != nil {
		e.invoker.TriggerChanged(before, after)
	}
}

func (e *invokerEngine) functionChanged(before, after *fission.WholeFunction) {
	if before != nil {
		e.invoker.FunctionChanged(before, after)
	}
}

func (*invokerEngine) snapshotChanged(string) {}

func (e *invokerEngine) serve(ctx context.Context, namespace *corev1.Namespace, triggers []*fission.HTTPTrigger) error {
	return e.ingresses.reconcile(ctx, namespace.Name, triggers)
}

func (e *invokerEngine) stop(namespace string) {
	e.invoker.NamespaceRemoved(namespace)
	e.ingresses.forget(namespace)
}

func (e *invokerEngine) drained(ctx context.Context) { e.invoker.Stop(ctx) }

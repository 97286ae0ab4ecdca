package worker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/metadata"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
)

// connectors removes KEDA's connectors while the router would not deliver their messages, which they would consume all the same.
type connectors struct {
	Dependencies
	objects metadata.Interface
	routers *mirror.Mirror[*corev1.Pod]
}

func newConnectors(d Dependencies) (*connectors, error) {
	objects, err := metadata.NewForConfig(d.Config)
	if err != nil {
		return nil, fmt.Errorf("making the metadata client: %w", err)
	}
	source := mirror.Select(d.Client.CoreV1().RESTClient(), "pods", d.FissionNamespace, fission.SvcLabel+"="+fission.Router.Svc, "")
	c := &connectors{Dependencies: d, objects: objects, routers: mirror.New(source, &corev1.Pod{}, nil)}
	c.routers.OnChange(func(before, after *corev1.Pod) {
		if lacksSidecar(before) != lacksSidecar(after) {
			d.Namespaces.Resync()
		}
	})
	d.Tasks.Watch(c.routers)
	return c, nil
}

// lacksSidecar is true from the pod's creation, which leaves the connectors time to stop before it gets their calls.
func lacksSidecar(router *corev1.Pod) bool {
	return router != nil && !fission.HasEnded(router) && injection.SidecarOf(router) == nil
}

func (c *connectors) cannotDeliver(namespace *corev1.Namespace, phase lifecycle.Phase) bool {
	switch {
	case c.Namespaces.IsStatic(namespace.Name) || c.Serving == fission.ProvisionOnly:
		return false
	case c.Serving == fission.ByTenants:
		// A managed namespace is also hidden before its FissionTenant exists, which takes only a moment.
		return c.View != nil && !c.View.Shows(namespace.Name) && (phase.IsOffboarding() || c.View.IsSuspended(namespace.Name))
	case phase.IsOffboarding():
		return !c.Namespaces.GraceEnds(namespace).IsZero()
	case phase == lifecycle.Managed:
		return c.Serving == fission.NotServed || condition.IsSuspended(namespace) || slices.ContainsFunc(c.routers.All(), lacksSidecar)
	default:
		return false
	}
}

func (c *connectors) remove(ctx context.Context, namespace *corev1.Namespace, phase lifecycle.Phase) error {
	removed, err := fission.DeleteConnectors(ctx, c.objects, namespace.Name)
	if len(removed) > 0 {
		c.Reporter.Normal(ctx, report.About(namespace), reasons.ConsumersRemoved,
			fmt.Sprintf("Removed %s, so that messages stay in their queues. They come back when the namespace is served again.", strings.Join(removed, ", ")))
	}
	if phase == lifecycle.Expired && apierrors.IsForbidden(err) {
		slog.DebugContext(ctx, "offboarding has already removed this sidecar's permissions", "namespace", namespace.Name)
		return nil
	}
	return err
}

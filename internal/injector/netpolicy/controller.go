package netpolicy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/networkpolicy"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// foreignInterval is how often to look for the policies of other APIs, which may be installed at any time.
const foreignInterval = 10 * time.Second

// Controller keeps both sets of policies. Set the exported fields, and call Register before the caches run.
type Controller struct {
	FissionNamespace string
	Client           kubernetes.Interface
	Metadata         metadata.Interface
	Live             *settings.Live
	Namespaces       *lifecycle.Namespaces
	// Pods are those in Fission's namespace.
	Pods     *mirror.Mirror[*corev1.Pod]
	Reporter report.Reporter
	IsLeader func() bool

	fission, tenants *keeper
	foreign          atomic.Pointer[networkpolicy.Foreign]
	warnings         report.Warnings
}

// Register adds the Controller's handlers to the caches.
func (c *Controller) Register() {
	mayWrite := func() bool { return c.IsLeader() && c.foreign.Load() != nil }
	c.fission = &keeper{client: c.Client, owner: fissionOwner, work: queue.New("fission_policies"), mayWrite: mayWrite, wanted: c.wantedForFission}
	c.tenants = &keeper{client: c.Client, owner: tenantOwner, work: queue.New("tenant_policies"), mayWrite: mayWrite, wanted: c.wantedForTenant}
	c.warnings.Reporter = c.Reporter
	c.Pods.OnNamespaceChange(c.fission.work.Add)
	c.Namespaces.OnChange(func(name string) {
		c.tenants.work.Add(name)
		if name == c.FissionNamespace {
			c.fission.work.Add(name)
		}
	})
}

func guardsTenants(s settings.Settings) bool { return s.Isolated().Network != settings.Off }
func guardsFission(s settings.Settings) bool { return s.NetworkPolicy.Enabled || guardsTenants(s) }

// Run reconciles the policies until ctx ends. The caches must be synced.
func (c *Controller) Run(ctx context.Context) {
	keep := func(k *keeper, namespace string, isOn func(settings.Settings) bool) {
		go k.work.Run(ctx, c.Live.Get().Workers, k.sync)
		settings.While(ctx, c.Live, isOn, func(ctx context.Context, on bool) {
			if on {
				k.watch(ctx, mirror.Select(c.Client.NetworkingV1().RESTClient(), "networkpolicies", namespace, "", ""), c.Namespaces.Resync)
			}
		})
	}
	go keep(c.fission, c.FissionNamespace, guardsFission)
	go keep(c.tenants, metav1.NamespaceAll, guardsTenants)
	queue.NewJob("foreign_policies").Run(ctx, foreignInterval, c.findForeign)
}

func (c *Controller) findForeign(ctx context.Context) error {
	if !c.IsLeader() || !guardsFission(*c.Live.Get()) {
		return nil
	}
	found, err := networkpolicy.FindForeign(ctx, c.Metadata)
	if err != nil {
		return err
	}
	if before := c.foreign.Swap(&found); before == nil || !maps.Equal(*before, found) {
		c.Namespaces.Resync()
	}
	var current []report.Warning
	for name, policy := range found {
		namespace, phase := c.Namespaces.Get(cmp.Or(name, c.FissionNamespace))
		if namespace != nil && (phase == lifecycle.Managed || namespace.Name == c.FissionNamespace) {
			current = append(current, report.Warning{About: *report.About(namespace), Reason: reasons.NetworkPoliciesWithdrawn, Message: fmt.Sprintf(
				"nswatcher keeps no NetworkPolicy where %s may apply, because one would open what that policy closes. Run: nswatcher check.", policy)})
		}
	}
	c.warnings.Set(ctx, c.FissionNamespace, current...)
	return nil
}

func (c *Controller) wantedForFission(_ string, others []*networkingv1.NetworkPolicy) specs {
	return forFission(*c.Live.Get(), c.Pods.All(), others, c.foreign.Load().In(c.FissionNamespace) != "")
}

// wantedForTenant also covers the offboarding grace period, while function pods still run.
func (c *Controller) wantedForTenant(name string, others []*networkingv1.NetworkPolicy) specs {
	_, phase := c.Namespaces.Get(name)
	staysOpen := c.Namespaces.BelongsToFission(name) && c.Live.Get().Isolated().Network != settings.Everywhere
	if (!phase.IsActive() && !phase.IsOffboarding()) || staysOpen || c.foreign.Load().In(name) != "" {
		return nil
	}
	return forTenant(c.FissionNamespace, others)
}

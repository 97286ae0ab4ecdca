package check

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/routes"
)

// loadRoutes builds the router's table. It needs every namespace's triggers, since they share one URL space.
// hasClaims is true if a router has stored since when triggers have had their routes.
func (c *cluster) loadRoutes(ctx context.Context) (_ *routes.Table, hasClaims bool, _ error) {
	namespaces, namespacesErr := c.namespaces()
	triggers, triggersErr := fission.HTTPTriggers.List(ctx, c.config, metav1.NamespaceAll)
	functions, functionsErr := fission.Functions.List(ctx, c.config, metav1.NamespaceAll)
	stored, claimsErr := c.client.CoreV1().ConfigMaps(c.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: routes.ClaimsLabel})
	login, loginErr := c.loginPath(ctx)
	if err := cmp.Or(namespacesErr, triggersErr, functionsErr, claimsErr, loginErr); err != nil {
		return nil, false, err
	}
	claims := map[string]routes.Claims{}
	for _, configMap := range stored.Items {
		claims[configMap.Labels[routes.ClaimsLabel]] = routes.ReadClaims(configMap.Data)
	}
	entries, phaseOf := map[string]routes.Namespace{}, c.phases(namespaces...)
	for _, namespace := range namespaces {
		entry := routes.NamespaceOf(&namespace, phaseOf(namespace.Name), c.isStatic(namespace.Name))
		entry.Claims = claims[namespace.Name]
		entries[namespace.Name] = entry
	}
	rules := routes.Rules{Routes: c.injected.Settings.RoutesInForce(), LoginPath: login}
	return routes.Load(rules, entries, triggers, functions), len(claims) > 0, nil
}

// handovers names the requests that change hands in an upgrade from a release in which the most specific trigger won.
func (c *cluster) handovers(ctx context.Context) []finding {
	const id check = "route-handovers"
	if !c.pre || c.installErr != nil || c.serving() != fission.BySidecars {
		return nil
	}
	table, hasClaims, err := c.loadRoutes(ctx)
	if err != nil {
		return []finding{id.unknown("which requests would reach another namespace after an upgrade", err)}
	}
	if hasClaims {
		return nil
	}
	var findings []finding
	for _, h := range table.Handovers() {
		to := "no trigger"
		if h.To != nil {
			to = "HTTPTrigger " + h.To.Namespace + "/" + h.To.Name
		}
		findings = append(findings, id.warn("after the upgrade, requests such as %s %s%s go to %s instead of %s/%s", h.Method, h.Host, h.Path, to, h.From.Namespace, h.From.Name).
			withFix("if that is wrong, change one of the triggers, or list the host in its owner's annotation %s", routes.HostsAnnotation))
	}
	return orPass(findings, id.pass("no request reaches another namespace after an upgrade"))
}

// loginPath is empty while Fission's authentication is off.
func (c *cluster) loginPath(ctx context.Context) (string, error) {
	features, err := c.client.CoreV1().ConfigMaps(c.fissionNamespace).Get(ctx, "feature-config", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return routerbridge.LoginPath([]byte(features.Data["config.yaml"]))
}

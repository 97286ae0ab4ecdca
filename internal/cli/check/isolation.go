package check

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

const (
	isolationCheck check = "isolation"
	podSpecsPolicy       = names.Product + "-pod-specs"
)

// isolation reports how tenants can interfere with each other. A feature that is turned off is only a warning.
func (c *cluster) isolation(ctx context.Context) []finding {
	isolated := c.injected.Settings.Isolated()
	findings := c.disabledIsolation()
	if isolated.PodSpecs != settings.Off {
		findings = slices.Concat(findings, c.podSpecsEnforced(ctx), c.refusedPodSpecs(ctx))
	}
	findings = append(findings, c.isolationBypasses(ctx)...)
	return orPass(findings, isolationCheck.pass("tenants are isolated; the NetworkPolicies work only if the network plugin enforces them"))
}

func (c *cluster) disabledIsolation() []finding {
	isolated, serving := c.injected.Settings.Isolated(), c.serving()
	hasBridge := serving == fission.BySidecars
	executor, found := c.workload(fission.Executor)
	signsRequests := found && slices.ContainsFunc(executor.fissionContainer.Env, func(v corev1.EnvVar) bool { return v.Name == "FISSION_INTERNAL_AUTH_SECRET" })
	var findings []finding
	if serving == fission.ByTenants && !isolated.Routes {
		findings = append(findings, isolationCheck.warn("Fission's own router picks the most specific trigger, so a tenant's trigger can take a neighbour's route").
			withFix("set isolate.routes=true in nswatcher's Helm values"))
	}
	for _, part := range []struct {
		value, open string
		// works is false if the setting has no effect on this install. byFission is true if Fission already provides the protection.
		on, works, byFission bool
	}{
		{"functionPaths", "whoever reaches the router can call any function at " + fission.FunctionPath + "NAMESPACE/NAME", isolated.FunctionPaths != settings.Off, hasBridge, signsRequests},
		{"podSpecs", "an Environment or Function can ask for a privileged pod, access to the node or another namespace's objects", isolated.PodSpecs != settings.Off, true, false},
		{"network", "a function can connect to a neighbour's function pods and to the executor", isolated.Network != settings.Off, true, false},
		{"archives", "any pod can list, read and delete every tenant's archives", isolated.Archives, hasBridge, signsRequests},
	} {
		switch {
		case part.byFission:
		case !part.works && part.on:
			findings = append(findings, isolationCheck.warn("isolate.%s has no effect, because Fission's own containers handle the requests in this install", part.value).
				withFix("on Fission 1.27, set internalAuth.enabled=true in Fission's Helm values"))
		case part.works && !part.on:
			findings = append(findings, isolationCheck.warn("%s", part.open).
				withFix("set isolation=standard, and leave isolate.%s unset, in nswatcher's Helm values", part.value))
		}
	}
	return findings
}

func (c *cluster) podSpecsEnforced(ctx context.Context) []finding {
	admission := c.client.AdmissionregistrationV1()
	var binding *admissionv1.ValidatingAdmissionPolicyBinding
	_, err := admission.ValidatingAdmissionPolicies().Get(ctx, podSpecsPolicy, metav1.GetOptions{})
	if err == nil {
		binding, err = admission.ValidatingAdmissionPolicyBindings().Get(ctx, podSpecsPolicy, metav1.GetOptions{})
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return []finding{isolationCheck.unknown("whether privileged pod specs are refused", err)}
	case err != nil || binding.Spec.PolicyName != podSpecsPolicy || !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny):
		return []finding{isolationCheck.fail("ValidatingAdmissionPolicy %s is missing, or has no binding that denies", podSpecsPolicy).
			withSymptom("an Environment or Function can ask for a privileged pod").withFix(fixByHelm)}
	default:
		return nil
	}
}

// isolationBypasses finds open ports through which a tenant's pod can bypass an enabled isolate.* setting.
func (c *cluster) isolationBypasses(ctx context.Context) []finding {
	isolated, hasBridge := c.injected.Settings.Isolated(), c.serving() == fission.BySidecars
	type bypass struct {
		component fission.Component
		port      int32
		matters   bool
		symptom   string
	}
	bypasses := slices.DeleteFunc([]bypass{
		{fission.Executor, names.FissionPort, isolated.Network != settings.Off, "a function can have the executor start pods in static namespaces"},
		{fission.Router, names.MovedRouterPort, isolated.FunctionPaths == settings.Everywhere && hasBridge, "a function can call any function of a static namespace"},
		{fission.Storage, names.MovedStoragePort, hasBridge, "a function can read any file of the storage container, and delete every tenant's archives"},
	}, func(w bypass) bool { return !w.matters })
	if len(bypasses) == 0 {
		return nil
	}
	ingressPolicies, err := c.ingressPolicies(ctx)
	if err != nil {
		return []finding{isolationCheck.unknown("whether tenants can bypass the sidecars", err)}
	}
	var findings []finding
	for _, w := range bypasses {
		if policies := ingressPolicies[w.component]; allowsIngress(policies, c.anyTenant(), w.port) {
			findings = append(findings, isolationCheck.warn("tenants' pods may connect to port %d of the %s", w.port, w.component.Name).
				withSymptom(w.symptom).withFix("%s", howToClose(policies)))
		}
	}
	return findings
}

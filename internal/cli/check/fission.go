package check

import (
	"context"
	"errors"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// oldestKubernetes is the first version with both ValidatingAdmissionPolicy v1 and native sidecars.
var oldestKubernetes = version.MajorMinor(1, 30)

func (c *cluster) kubernetesVersion(context.Context) []finding {
	const id check = "kubernetes-version"
	found, err := version.ParseGeneric(c.server.GitVersion)
	switch {
	case err != nil:
		return []finding{id.unknown("the version of Kubernetes", err)}
	case found.LessThan(oldestKubernetes):
		return []finding{id.fail("Kubernetes %s is older than %s", c.server.GitVersion, oldestKubernetes).
			withSymptom("the chart cannot be installed: it needs native sidecars and ValidatingAdmissionPolicy").withFix("upgrade Kubernetes")}
	default:
		return []finding{id.pass("Kubernetes %s is supported", c.server.GitVersion)}
	}
}

// installedFission returns Fission's version and where it was found. The binary's own version is known only while a sidecar reports it.
func (c *cluster) installedFission() (found, source string) {
	if set := c.injected.Settings.FissionVersion; set != "" {
		return set, "nswatcher's value fissionVersion"
	}
	if lease := c.lease(fission.Executor); lease != nil && !isExpired(lease) {
		return c.executorHeartbeat().FissionVersion, "the executor's binary"
	}
	executor, installed := c.workload(fission.Executor)
	if !installed {
		return "", ""
	}
	image, _, _ := strings.Cut(executor.fissionContainer.Image, "@")
	if tag := image[strings.LastIndex(image, ":")+1:]; isVersion(tag) {
		return tag, "the executor's image tag"
	}
	if chart := strings.TrimPrefix(executor.Labels["chart"], "fission-all-"); isVersion(chart) {
		return chart, "the label of Fission's chart"
	}
	return "", ""
}

func isVersion(text string) bool {
	_, err := version.ParseSemantic(text)
	return err == nil
}

func (c *cluster) fissionSupport(ctx context.Context) []finding {
	const id check = "fission-version"
	if c.fissionVersion != "" {
		return []finding{c.plannedFissionSupport(id)}
	}
	found, source := c.installedFission()
	serving, why := fission.ServingFor(found, c.tenancyMode())
	switch {
	case errors.Is(c.workloadsErr, errNoFission) && c.pre:
		return []finding{id.warn("Fission is not installed, and may be installed before or after nswatcher").
			withFix("name the version that you will install with --fission-version")}
	case errors.Is(c.workloadsErr, errNoFission):
		return []finding{id.fail("%v", c.workloadsErr).withSymptom("no function is served").withFix("install Fission, in the same namespace as nswatcher")}
	case c.workloadsErr != nil:
		return []finding{id.unknown("which Fission is installed", c.workloadsErr)}
	case c.injected.Settings.Mode == settings.ProvisionOnly:
		return []finding{id.pass("mode is provision-only, so Fission must watch namespaces itself, whatever its version")}
	case source == "":
		return []finding{id.unknown("Fission's version", errors.New("neither its image tag nor its labels contain a version")).
			withFix("name it with --pre --fission-version; once installed, the sidecar reads it from the binary")}
	case serving == fission.NotServed:
		return []finding{id.fail("%s", why).withSymptom(onlyStatic)}
	case serving == fission.ByTenants && fission.LacksTenantAPI(ctx, c.client.Discovery()):
		return []finding{id.fail("%s", fission.NoTenantAPI).withSymptom(onlyStatic)}
	case why != "":
		return []finding{untested(id, why)}
	default:
		return []finding{id.pass("Fission %s, according to %s, is served by %s", found, source, serving)}
	}
}

const onlyStatic = "static namespaces work, no archive is pruned, and managed namespaces are not served"

// plannedFissionSupport checks the version given by --fission-version. It is not installed yet, so its Helm values are unknown.
func (c *cluster) plannedFissionSupport(id check) finding {
	if serving, note := fission.ServingFor(c.fissionVersion, c.tenancyMode()); serving != fission.NotServed {
		if note != "" {
			return untested(id, note)
		}
		return id.pass("Fission %s would be served by %s", c.fissionVersion, serving)
	}
	serving, why := fission.ServingFor(c.fissionVersion, "dynamic")
	if serving == fission.NotServed {
		return id.fail("%s", why).withSymptom(onlyStatic)
	}
	if why != "" {
		why = "; " + why
	}
	return id.warn("Fission %s is supported, but only with dynamic tenancy%s", c.fissionVersion, why).
		withSymptom("in another mode, " + onlyStatic).withFix("set tenancy.mode=dynamic in Fission's Helm values as you install or upgrade it")
}

func untested(id check, note string) finding {
	return id.warn("%s", note).withFix("try it with `nswatcher smoke` before you rely on it")
}

func isTrue(text string) bool {
	value, _ := strconv.ParseBool(text)
	return value
}

func (c *cluster) fissionSettings(context.Context) []finding {
	const id check = "fission-settings"
	executor, found := c.workload(fission.Executor)
	if errors.Is(c.workloadsErr, errNoFission) {
		return []finding{id.pass("Fission is not installed, so there are no settings to check")}
	}
	if c.workloadsErr != nil || !found {
		return []finding{id.unknown("how Fission is set up", c.workloadsErr)}
	}
	var findings []finding
	for _, w := range c.workloads {
		if _, err := c.injected.Inject(w.pod); err != nil {
			findings = append(findings, check("injectable").fail("%s cannot be given the sidecar: %v", w.Name, err).withSymptom("its new pods are refused"))
		}
		if w.pod.Spec.HostNetwork {
			findings = append(findings, check("host-network").fail("%s runs with hostNetwork", w.Name).
				withSymptom("sidecars on one node conflict over their ports, and listen on the node, where no NetworkPolicy guards them").
				withFix("remove hostNetwork from extraCoreComponentPodConfig in Fission's Helm values"))
		}
	}
	if serving := c.serving(); serving == fission.BySidecars || serving == fission.NotServed {
		if isTrue(executor.env("ENABLE_ISTIO")) {
			findings = append(findings, check("istio").warn("enableIstio is on, which managed namespaces do not support").
				withSymptom("nswatcher calls poolmgr pods by their IP address and makes no Service for the mesh, so such functions may fail").
				withFix("set enableIstio=false in Fission's Helm values, or keep such namespaces on additionalFissionNamespaces"))
		}
	}
	return orPass(findings, id.pass("hostNetwork and enableIstio cause no problems"))
}

func (c *cluster) logShipper(ctx context.Context) []finding {
	const id check = "log-shipper"
	if c.workloadsErr != nil {
		return nil // fissionSettings reports this error.
	}
	shippers, err := c.client.AppsV1().DaemonSets(c.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: fission.SvcLabel + "=logger"})
	switch {
	case err != nil:
		return []finding{id.unknown("whether Fission ships logs", err)}
	case len(shippers.Items) == 0:
		return nil
	default:
		return []finding{id.warn("Fission's log shipper follows only static namespaces").
			withSymptom("`fission function log --dbtype influxdb` finds nothing for a managed namespace").
			withFix("use the default --dbtype kubernetes, or a log agent that follows all namespaces")}
	}
}

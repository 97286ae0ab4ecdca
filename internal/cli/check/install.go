package check

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/cli/install"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/version"
)

const (
	fixByHelm = "a `helm upgrade` of nswatcher restores it"
)

func (c *cluster) notInstalled(context.Context) []finding {
	const id check = "install"
	if errors.Is(c.installErr, install.ErrNotInstalled) {
		return []finding{id.fail("%v", c.installErr).withSymptom("nothing happens when a namespace is labelled").
			withFix("run `nswatcher check --pre`, then install the chart into Fission's namespace")}
	}
	return []finding{id.unknown("how nswatcher is installed, so its sidecars, permissions and policies are not checked", c.installErr)}
}

func (c *cluster) sameVersion(context.Context) []finding {
	const id check = "install"
	if running := c.executorHeartbeat().Version; running != "" && running != version.Version {
		return []finding{id.warn("the sidecars are nswatcher %s, and this command is %s", running, version.Version).
			withSymptom("the check and --fix may use the permissions of the wrong version").withFix("use the command of version %s", running)}
	}
	return []finding{id.pass("nswatcher is installed in %s, for namespaces labelled %s", c.fissionNamespace, c.injected.Settings.Selector)}
}

func (c *cluster) injector(ctx context.Context) []finding {
	const id check = "injector"
	const symptom = "Fission's pods cannot be created, and FissionReady stays True if the sidecars stop"
	logs := "see `kubectl -n " + c.fissionNamespace + " logs deployment/" + names.Injector + "`"
	var findings []finding
	deployment, err := c.client.AppsV1().Deployments(c.fissionNamespace).Get(ctx, names.Injector, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		findings = append(findings, id.fail("Deployment %s is missing", names.Injector).withSymptom(symptom).withFix(fixByHelm))
	case err != nil:
		findings = append(findings, id.unknown("whether the injector runs", err))
	case deployment.Status.AvailableReplicas == 0:
		findings = append(findings, id.fail("no replica of the injector is available").withSymptom(symptom).withFix("%s", logs))
	}

	hooks, err := c.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, names.Injector, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if executor, found := c.workload(fission.Executor); !found || injection.SidecarOf(executor.pod) == nil {
			findings = append(findings, id.fail("there is no webhook %s, and Fission's manifests are not injected either", names.Injector).
				withSymptom("new Fission pods get no sidecar").withFix("set injector.webhook.enabled=true, or pass Fission's manifests through `nswatcher inject`"))
		}
	case err != nil:
		findings = append(findings, id.unknown("whether the webhook is registered", err))
	case len(hooks.Webhooks) == 0 || len(hooks.Webhooks[0].ClientConfig.CABundle) == 0:
		findings = append(findings, id.fail("the injector has not published its certificate").withSymptom("Fission's pods cannot be created").withFix("%s", logs))
	}
	return orPass(findings, id.pass("the injector is available, and new Fission pods get the sidecar"))
}

func (c *cluster) injection(context.Context) []finding {
	const id check = "injection"
	pods, err := c.pods()
	if err != nil {
		return []finding{id.unknown("whether Fission's pods have the sidecar", err)}
	}
	var findings []finding
	current := 0
	for i := range pods {
		pod := &pods[i]
		component, _ := injection.FissionContainerOf(pod)
		replace := "kubectl -n " + c.fissionNamespace + " delete pod " + pod.Name
		if fission.KeepsArchivesInPod(pod) {
			replace = "replacing it deletes every archive: " + fission.PersistenceFix
		}
		switch c.injected.StateOf(pod) {
		case injection.Foreign:
		case injection.Missing:
			findings = append(findings, id.fail("pod %s has no sidecar", pod.Name).withSymptom(symptomWithoutSidecar(component)).withFix("%s", replace))
		case injection.OptedOut:
			findings = append(findings, id.fail("pod %s has injection disabled by the label %s=false", pod.Name, injection.OptOutLabel).withSymptom(symptomWithoutSidecar(component)).
				withFix("remove the label %s from its pod template", injection.OptOutLabel))
		case injection.Stale:
			findings = append(findings, id.warn("pod %s was injected with an older image or older values", pod.Name).
				withSymptom("the last upgrade of nswatcher has not reached it").withFix("%s", replace))
		case injection.Current:
			current++
		}
		if why := sidecarWaitReason(pod); why != "" {
			findings = append(findings, id.fail("the sidecar in pod %s is not running: %s", pod.Name, why).withSymptom(symptomWithoutSidecar(component)).
				withFix("see `kubectl -n %s logs %s -c %s --previous`", c.fissionNamespace, pod.Name, names.Product))
		}
	}
	if len(findings) == 0 && current == 0 {
		return []finding{id.fail("Fission has no pods in %s", c.fissionNamespace).withSymptom("no function is served").withFix("see `kubectl -n %s events`", c.fissionNamespace)}
	}
	return orPass(findings, id.pass("all %d of Fission's pods that need it run the current sidecar", current))
}

func symptomWithoutSidecar(component fission.Component) string {
	switch component {
	case fission.Executor:
		return "labelled namespaces are not provisioned, and their functions do not start"
	case fission.Router:
		return "triggers in managed namespaces answer HTTP 404"
	case fission.Storage:
		return "nswatcher prunes no archive, and while Fission's pruner is on, no namespace is onboarded"
	default:
		return "Fission's " + component.Name + " ignores managed namespaces"
	}
}

func sidecarWaitReason(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && health.IsStuck(waiting) && strings.HasPrefix(container.Name, names.Product) {
			return waiting.Reason + ": " + waiting.Message
		}
	}
	return ""
}

func isExpired(lease *coordinationv1.Lease) bool {
	spec := lease.Spec
	return spec.HolderIdentity == nil || *spec.HolderIdentity == "" || spec.RenewTime == nil || time.Since(spec.RenewTime.Time) > heartbeat.Lapse
}

func (c *cluster) sidecars(context.Context) []finding {
	const id check = "sidecar"
	if c.leasesErr != nil {
		return []finding{id.unknown("whether the sidecars are running", c.leasesErr)}
	}
	var alreadyReported []string
	for _, a := range c.audits() {
		for _, missing := range a.missing {
			alreadyReported = append(alreadyReported, missing.String())
		}
	}
	var findings []finding
	components := c.withSidecars()
	for _, component := range components {
		lease := c.lease(component)
		if lease == nil || isExpired(lease) {
			findings = append(findings, id.fail("no sidecar of the %s has renewed Lease %s in the last %s", component.Name, heartbeat.LeaseName(component), heartbeat.Lapse).
				withSymptom(symptomWithoutSidecar(component)).withFix("see `kubectl -n %s logs -l %s=%s -c %s`", c.fissionNamespace, fission.SvcLabel, component.Svc, names.Product))
			continue
		}
		for _, fault := range heartbeat.Read(lease).Faults {
			if !slices.Contains(alreadyReported, fault) {
				findings = append(findings, id.warn("the %s's sidecar last reported: %s", component.Name, fault))
			}
		}
	}
	return orPass(findings, id.pass("the sidecars of all %d components hold their Leases", len(components)))
}

package check

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// unrestricted selects the namespaces that the admission policy exempts.
const unrestricted = names.AnnotationPrefix + "pod-specs=unrestricted"

// These lists must match the chart's pod-specs.yaml. They are repeated here because admission does not check objects that already exist.
var (
	allowedServiceAccounts = []string{"", "fission-fetcher", "fission-builder"}
	allowedSELinuxTypes    = []string{"", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"}
	allowedCapabilities    = []corev1.Capability{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
)

// podSource holds the fields of an Environment, a Function, a Package or a MessageQueueTrigger that the admission policy reads.
type podSource struct {
	podPart
	Runtime     podPart        `json:"runtime"`
	Builder     podPart        `json:"builder"`
	Environment podReference   `json:"environment"`
	Secrets     []podReference `json:"secrets"`
	ConfigMaps  []podReference `json:"configmaps"`
	Package     struct {
		Reference podReference `json:"packageref"`
	} `json:"package"`
}

type podPart struct {
	Container corev1.Container `json:"container"`
	Pod       corev1.PodSpec   `json:"podspec"`
}

type podReference struct {
	Namespace string `json:"namespace"`
}

var podSources = []fission.Kind[podSource]{
	{Name: "Environment", Resource: "environments"}, {Name: "Function", Resource: "functions"},
	{Name: "Package", Resource: "packages"}, {Name: "MessageQueueTrigger", Resource: "messagequeuetriggers"},
}

// refusedPodSpecs reports objects that were created before the admission policy, and that it would now refuse.
func (c *cluster) refusedPodSpecs(ctx context.Context) []finding {
	exempt, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: unrestricted})
	if err != nil {
		return []finding{isolationCheck.unknown("which namespaces may run any pod", err)}
	}
	isStrict := c.injected.Settings.Isolated().PodSpecs == settings.Everywhere
	return slices.Concat(parallelMap(podSources, func(kind fission.Kind[podSource]) []finding {
		objects, err := kind.List(ctx, c.config, metav1.NamespaceAll)
		if err != nil && !apierrors.IsNotFound(err) {
			return []finding{isolationCheck.unknown("whether older "+kind.Resource+" ask for more than is allowed", err)}
		}
		var findings []finding
		for _, object := range objects {
			if !isStrict && c.isStatic(object.Namespace) {
				continue
			}
			asked := forbiddenIn(object, isStrict)
			if len(asked) > 0 && !slices.ContainsFunc(exempt.Items, func(n corev1.Namespace) bool { return n.Name == object.Namespace }) {
				findings = append(findings, isolationCheck.warn("%s %s/%s would now be refused: it asks for %s", kind.Name, object.Namespace, object.Name, strings.Join(asked, ", ")).
					withSymptom("its pods still run with these settings, and any update that keeps them is refused").
					withFix("edit or delete it, or label a trusted namespace %s", unrestricted))
			}
		}
		return findings
	})...)
}

const anotherAccount = "another ServiceAccount"

// podViolations is the set of forbidden settings that an object asks for.
type podViolations map[string]bool

func (d podViolations) add(what string, asked bool) {
	if asked {
		d[what] = true
	}
}

func forbiddenIn(object *fission.Object[podSource], isStrict bool) []string {
	violations, spec := podViolations{}, object.Spec
	for _, part := range []podPart{spec.podPart, spec.Runtime, spec.Builder} {
		violations.addPod(part.Pod)
		violations.addContainer(part.Container)
	}
	for key, value := range object.Annotations {
		violations.add("less confinement", strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/") && value == "unconfined")
	}
	for _, named := range slices.Concat(spec.Secrets, spec.ConfigMaps, []podReference{spec.Environment, spec.Package.Reference}) {
		violations.add("an object of another namespace", named.Namespace != "" && named.Namespace != object.Namespace)
	}
	if !isStrict {
		delete(violations, anotherAccount)
	}
	return slices.Sorted(maps.Keys(violations))
}

func (d podViolations) addPod(pod corev1.PodSpec) {
	d.add("the host's namespaces", pod.HostNetwork || pod.HostPID || pod.HostIPC)
	d.add("a host path", slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }))
	d.add(anotherAccount, !slices.Contains(allowedServiceAccounts, pod.ServiceAccountName) || !slices.Contains(allowedServiceAccounts, pod.DeprecatedServiceAccount))
	if s := pod.SecurityContext; s != nil {
		d.addSecurity(corev1.SecurityContext{WindowsOptions: s.WindowsOptions, SeccompProfile: s.SeccompProfile, AppArmorProfile: s.AppArmorProfile, SELinuxOptions: s.SELinuxOptions})
	}
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		d.addContainer(container)
	}
	for _, container := range pod.EphemeralContainers {
		d.addContainer(corev1.Container(container.EphemeralContainerCommon))
	}
}

func (d podViolations) addContainer(container corev1.Container) {
	d.add("a host port", slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }))
	d.addSecurity(orZero(container.SecurityContext))
	addAction := func(get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) {
		d.add("a probe or hook to another host", orZero(get).Host != "" || orZero(socket).Host != "")
	}
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe, container.StartupProbe} {
		addAction(orZero(probe).HTTPGet, orZero(probe).TCPSocket)
	}
	for _, hook := range []*corev1.LifecycleHandler{orZero(container.Lifecycle).PostStart, orZero(container.Lifecycle).PreStop} {
		addAction(orZero(hook).HTTPGet, orZero(hook).TCPSocket)
	}
}

func (d podViolations) addSecurity(s corev1.SecurityContext) {
	d.add("a privileged pod", orZero(s.Privileged) || orZero(orZero(s.WindowsOptions).HostProcess))
	d.add("more capabilities", slices.ContainsFunc(orZero(s.Capabilities).Add, func(name corev1.Capability) bool { return !slices.Contains(allowedCapabilities, name) }))
	selinux := orZero(s.SELinuxOptions)
	d.add("less confinement", orZero(s.SeccompProfile).Type == corev1.SeccompProfileTypeUnconfined ||
		orZero(s.AppArmorProfile).Type == corev1.AppArmorProfileTypeUnconfined ||
		ptr.Deref(s.ProcMount, corev1.DefaultProcMount) != corev1.DefaultProcMount ||
		selinux.User != "" || selinux.Role != "" || !slices.Contains(allowedSELinuxTypes, selinux.Type))
}

func orZero[T any](pointer *T) T {
	var zero T
	return ptr.Deref(pointer, zero)
}

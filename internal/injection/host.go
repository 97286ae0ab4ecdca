package injection

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/settings"
)

// sidecarStop is how long the sidecar takes to stop after the Fission container has stopped.
const sidecarStop = 5 * time.Second

const (
	routerPortFlag  = "routerPort"
	storagePortFlag = "storageServicePort"
)

var (
	drainCommand = []string{names.SharedBinary, "agent", "drain"}
	movedMetrics = corev1.EnvVar{Name: "METRICS_ADDR", Value: "127.0.0.1:" + strconv.Itoa(names.MovedMetricsPort)}
)

// turnPrunerOff disables Fission's archive pruner. It returns a variable that gives the sidecar the original setting.
func turnPrunerOff(host *corev1.Container) corev1.EnvVar {
	var was corev1.EnvVar
	off := corev1.EnvVar{Name: PrunerEnv, Value: "false"}
	for i, variable := range host.Env {
		if variable.Name == PrunerEnv {
			was, host.Env[i] = variable, off
		}
	}
	if was.Name == "" {
		host.Env = append(host.Env, off)
	}
	was.Name = names.HostPrunerEnv
	return was
}

// moveMetrics moves Fission's metrics to a loopback port. It returns false if the user has already set an address.
func moveMetrics(host *corev1.Container) bool {
	if slices.ContainsFunc(host.Env, isVariable(movedMetrics.Name)) {
		return false
	}
	host.Env = append(host.Env, movedMetrics)
	return true
}

// movePort changes the port in Fission's arguments and probes. The containerPort stays, because the sidecar
// listens there. So does a probe that a service mesh has rewritten: it reaches Fission through the sidecar.
func movePort(host *corev1.Container, flag string, from, to int32) error {
	if !movePortFlag(host.Args, flag, from, to) && !movePortFlag(host.Command, flag, from, to) {
		return fmt.Errorf("container %q does not run with --%s %d, where nswatcher must listen: keep the arguments of Fission's chart", host.Name, flag, from)
	}
	for _, probe := range []*corev1.Probe{host.StartupProbe, host.ReadinessProbe, host.LivenessProbe} {
		moveProbe(host, probe, from, to)
	}
	return nil
}

func moveProbe(host *corev1.Container, probe *corev1.Probe, from, to int32) {
	var port *intstr.IntOrString
	switch {
	case probe != nil && probe.HTTPGet != nil:
		port = &probe.HTTPGet.Port
	case probe != nil && probe.TCPSocket != nil:
		port = &probe.TCPSocket.Port
	default:
		return
	}
	declared := slices.ContainsFunc(host.Ports, func(p corev1.ContainerPort) bool {
		return p.ContainerPort == from && *port == intstr.FromString(p.Name)
	})
	if declared || *port == intstr.FromInt32(from) {
		*port = intstr.FromInt32(to)
	}
}

func movePortFlag(words []string, name string, from, to int32) bool {
	before, after := strconv.Itoa(int(from)), strconv.Itoa(int(to))
	for i, word := range words {
		flag := strings.TrimLeft(word, "-")
		if flag == name+"="+before {
			words[i] = strings.TrimSuffix(word, before) + after
			return true
		}
		if flag == name && i+1 < len(words) && words[i+1] == before {
			words[i+1] = after
			return true
		}
	}
	return false
}

// addDrain adds a preStop hook that drains requests, because Fission's router drops them on SIGTERM.
func addDrain(pod *corev1.Pod, host *corev1.Container, routes settings.Routes) {
	addPreStop(host, corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: slices.Clone(drainCommand)}})
	host.VolumeMounts = append(host.VolumeMounts, corev1.VolumeMount{Name: sharedVolume, MountPath: names.SharedDir, ReadOnly: true})

	needed := int64(math.Ceil((routes.DrainDelay.Duration + routes.DrainTimeout.Duration + sidecarStop).Seconds()))
	if gracePeriodOf(pod) < needed {
		pod.Spec.TerminationGracePeriodSeconds = &needed
	}
}

func gracePeriodOf(pod *corev1.Pod) int64 {
	return ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// delayStop keeps a router without the sidecar serving until it has left its Service's endpoints.
// Fission's router stops at once, so re-enabling injection would otherwise fail some requests.
func delayStop(pod *corev1.Pod, host *corev1.Container, routes settings.Routes) {
	// The API server refuses a sleep that is longer than the grace period.
	if seconds := min(int64(math.Ceil(routes.DrainDelay.Seconds())), gracePeriodOf(pod)); seconds > 0 {
		addPreStop(host, corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}})
	}
}

// addPreStop does nothing if the user has set a preStop hook, because a container can have only one.
func addPreStop(host *corev1.Container, hook corev1.LifecycleHandler) {
	if host.Lifecycle == nil {
		host.Lifecycle = &corev1.Lifecycle{}
	}
	if host.Lifecycle.PreStop == nil {
		host.Lifecycle.PreStop = &hook
	}
}

// restoreHost undoes the changes above. The sidecar's flags and variables record which were made.
func restoreHost(host, sidecar *corev1.Container) {
	if slices.Contains(sidecar.Args, frontRoutesFlag) {
		// If the port was changed by hand since, there is nothing to move back.
		_ = movePort(host, routerPortFlag, names.MovedRouterPort, names.FissionPort)
		removeDrain(host)
	}
	if slices.Contains(sidecar.Args, frontArchivesFlag) {
		_ = movePort(host, storagePortFlag, names.MovedStoragePort, names.StoragePort)
	}
	if slices.Contains(sidecar.Args, frontMetricsFlag) {
		host.Env = slices.DeleteFunc(host.Env, func(v corev1.EnvVar) bool { return v == movedMetrics })
	}
	saved := slices.IndexFunc(sidecar.Env, isVariable(names.HostPrunerEnv))
	if saved < 0 {
		return
	}
	for i := range host.Env {
		if host.Env[i].Name == PrunerEnv {
			host.Env[i].Value, host.Env[i].ValueFrom = sidecar.Env[saved].Value, sidecar.Env[saved].ValueFrom
		}
	}
}

func removeDrain(host *corev1.Container) {
	host.VolumeMounts = slices.DeleteFunc(host.VolumeMounts, isSharedMount)
	hooks := host.Lifecycle
	if hooks == nil || hooks.PreStop == nil || hooks.PreStop.Exec == nil || !slices.Equal(hooks.PreStop.Exec.Command, drainCommand) {
		return
	}
	hooks.PreStop = nil
	if *hooks == (corev1.Lifecycle{}) {
		host.Lifecycle = nil
	}
}

func isSharedMount(m corev1.VolumeMount) bool { return m.Name == sharedVolume }

func isVariable(name string) func(corev1.EnvVar) bool {
	return func(v corev1.EnvVar) bool { return v.Name == name }
}

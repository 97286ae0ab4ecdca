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

// turnPrunerOff disables Fission's archive pruner. It returns a variable that keeps the original setting on the sidecar.
func turnPrunerOff(container *corev1.Container) corev1.EnvVar {
	var was corev1.EnvVar
	off := corev1.EnvVar{Name: PrunerEnv, Value: "false"}
	for i, variable := range container.Env {
		if variable.Name == PrunerEnv {
			was, container.Env[i] = variable, off
		}
	}
	if was.Name == "" {
		container.Env = append(container.Env, off)
	}
	was.Name = names.FissionPrunerEnv
	return was
}

// moveMetrics moves Fission's metrics to a loopback port. It returns false if the user has already set an address.
func moveMetrics(container *corev1.Container) bool {
	if slices.ContainsFunc(container.Env, isVariable(movedMetrics.Name)) {
		return false
	}
	container.Env = append(container.Env, movedMetrics)
	return true
}

// movePort changes the port in Fission's arguments and probes. The containerPort stays, because the sidecar
// listens there. So does a probe that a service mesh has rewritten: it reaches Fission through the sidecar.
func movePort(container *corev1.Container, flag string, from, to int32) error {
	if !movePortFlag(container.Args, flag, from, to) && !movePortFlag(container.Command, flag, from, to) {
		return fmt.Errorf("container %q does not run with --%s %d, where nswatcher must listen: keep the arguments of Fission's chart", container.Name, flag, from)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		moveProbe(container, probe, from, to)
	}
	return nil
}

func moveProbe(container *corev1.Container, probe *corev1.Probe, from, to int32) {
	var port *intstr.IntOrString
	switch {
	case probe != nil && probe.HTTPGet != nil:
		port = &probe.HTTPGet.Port
	case probe != nil && probe.TCPSocket != nil:
		port = &probe.TCPSocket.Port
	default:
		return
	}
	declared := slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool {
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
func addDrain(pod *corev1.Pod, container *corev1.Container, routes settings.Routes) {
	addPreStop(container, corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: slices.Clone(drainCommand)}})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: sharedVolume, MountPath: names.SharedDir, ReadOnly: true})

	allowToStop(pod, routes.DrainDelay.Duration+routes.DrainTimeout.Duration)
}

// allowToStop raises the pod's grace period, so that its sidecar can wait that long for running calls.
func allowToStop(pod *corev1.Pod, wait time.Duration) {
	needed := int64(math.Ceil((wait + sidecarStop).Seconds()))
	if gracePeriodOf(pod) < needed {
		pod.Spec.TerminationGracePeriodSeconds = &needed
	}
}

func gracePeriodOf(pod *corev1.Pod) int64 {
	return ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
}

// delayStop keeps a router without the sidecar serving until it has left its Service's endpoints.
// Fission's router stops at once, so re-enabling injection would otherwise fail some requests.
func delayStop(pod *corev1.Pod, container *corev1.Container, routes settings.Routes) {
	// The API server refuses a sleep that is longer than the grace period.
	if seconds := min(int64(math.Ceil(routes.DrainDelay.Seconds())), gracePeriodOf(pod)); seconds > 0 {
		addPreStop(container, corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}})
	}
}

// addPreStop does nothing if the user has set a preStop hook, because a container can have only one.
func addPreStop(container *corev1.Container, hook corev1.LifecycleHandler) {
	if container.Lifecycle == nil {
		container.Lifecycle = &corev1.Lifecycle{}
	}
	if container.Lifecycle.PreStop == nil {
		container.Lifecycle.PreStop = &hook
	}
}

// restoreContainer undoes the changes above. The sidecar's flags and variables record which were made.
func restoreContainer(container, sidecar *corev1.Container) {
	if slices.Contains(sidecar.Args, frontRoutesFlag) {
		// If the port was changed by hand since, there is nothing to move back.
		_ = movePort(container, routerPortFlag, names.MovedRouterPort, names.FissionPort)
		removeDrain(container)
	}
	if slices.Contains(sidecar.Args, frontArchivesFlag) {
		_ = movePort(container, storagePortFlag, names.MovedStoragePort, names.StoragePort)
		restoreToken(container, sidecar)
	}
	if slices.Contains(sidecar.Args, frontAPIFlag) {
		removeFilter(container)
	}
	if slices.Contains(sidecar.Args, frontMetricsFlag) {
		container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v == movedMetrics })
	}
	saved := slices.IndexFunc(sidecar.Env, isVariable(names.FissionPrunerEnv))
	if saved < 0 {
		return
	}
	for i := range container.Env {
		if container.Env[i].Name == PrunerEnv {
			container.Env[i].Value, container.Env[i].ValueFrom = sidecar.Env[saved].Value, sidecar.Env[saved].ValueFrom
		}
	}
}

func removeDrain(container *corev1.Container) {
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, isSharedMount)
	hooks := container.Lifecycle
	if hooks == nil || hooks.PreStop == nil || hooks.PreStop.Exec == nil || !slices.Equal(hooks.PreStop.Exec.Command, drainCommand) {
		return
	}
	hooks.PreStop = nil
	if *hooks == (corev1.Lifecycle{}) {
		container.Lifecycle = nil
	}
}

func isSharedMount(m corev1.VolumeMount) bool { return m.Name == sharedVolume }

func isVariable(name string) func(corev1.EnvVar) bool {
	return func(v corev1.EnvVar) bool { return v.Name == name }
}

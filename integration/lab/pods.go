package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods lists the pods that match a label selector and are not being deleted.
func Pods(t testing.TB, namespace, selector string) []corev1.Pod {
	t.Helper()
	pods, err := Kube.CoreV1().Pods(namespace).List(background, metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// ComponentPod waits for a ready pod of one of Fission's components, such as "executor" or "router".
func ComponentPod(t testing.TB, component string) *corev1.Pod {
	t.Helper()
	var found corev1.Pod
	Eventually(t, "a ready "+component, func() error {
		pods := Pods(t, FissionNamespace(), "svc="+component)
		for _, found = range pods {
			if IsReady(&found) {
				return nil
			}
		}
		return fmt.Errorf("none of %d pods is ready", len(pods))
	})
	return &found
}

// IsReady reports whether a pod is Ready and not being deleted.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PodState changes if the pod is replaced or any of its containers restarts.
type PodState struct {
	UID      types.UID
	Restarts int32
}

// Snapshot maps the names of the matching pods to their states. Compare two with assert.Equal.
func Snapshot(t testing.TB, namespace, selector string) map[string]PodState {
	t.Helper()
	snapshot := map[string]PodState{}
	for _, pod := range Pods(t, namespace, selector) {
		state := PodState{UID: pod.UID}
		for _, status := range containerStatuses(&pod) {
			state.Restarts += status.RestartCount
		}
		snapshot[pod.Name] = state
	}
	return snapshot
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// Log is all that a container has logged since it last started.
func Log(t testing.TB, pod *corev1.Pod, container string) string {
	t.Helper()
	log, err := readLog(pod, container)
	require.NoError(t, err)
	return log
}

func readLog(pod *corev1.Pod, container string) (string, error) {
	log, err := Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(background)
	return string(log), err
}

// Process is a process in a container.
type Process struct {
	PID  int
	Args []string
	Env  map[string]string
}

// Processes lists the live processes of a container, as the given Pod object knows it.
func Processes(t testing.TB, pod *corev1.Pod, container string) []Process {
	t.Helper()
	statuses := containerStatuses(pod)
	index := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container && s.ContainerID != "" })
	require.GreaterOrEqual(t, index, 0, "pod %s has no started container %s", pod.Name, container)
	id := strings.TrimPrefix(statuses[index].ContainerID, "containerd://")

	directories, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	var processes []Process
	for _, directory := range directories {
		pid, _ := strconv.Atoi(filepath.Base(directory))
		process := Process{PID: pid, Env: map[string]string{}}
		if !strings.Contains(process.read("cgroup"), id) || !process.Alive() {
			continue
		}
		process.Args = strings.Split(strings.TrimSuffix(process.read("cmdline"), "\x00"), "\x00")
		for variable := range strings.SplitSeq(process.read("environ"), "\x00") {
			name, value, _ := strings.Cut(variable, "=")
			process.Env[name] = value
		}
		processes = append(processes, process)
	}
	return processes
}

// Shards lists the fission-bundle processes that the pod's sidecar runs for a namespace, or for all with "".
func Shards(t testing.TB, pod *corev1.Pod, namespace string) []Process {
	t.Helper()
	return slices.DeleteFunc(Processes(t, pod, Sidecar), func(p Process) bool {
		return filepath.Base(p.Args[0]) != "fission-bundle" || namespace != "" && p.Env["FISSION_DEFAULT_NAMESPACE"] != namespace
	})
}

// IsAgent tells the sidecar's own process from its shards.
func (p Process) IsAgent() bool { return slices.Contains(p.Args, "agent") }

// Agent is the sidecar's own process.
func Agent(t testing.TB, pod *corev1.Pod) Process {
	t.Helper()
	processes := Processes(t, pod, Sidecar)
	index := slices.IndexFunc(processes, Process.IsAgent)
	require.GreaterOrEqual(t, index, 0, "no agent runs in pod %s", pod.Name)
	return processes[index]
}

// read returns nothing for a process that has ended.
func (p Process) read(file string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID, file))
	return string(content)
}

// Alive reports whether the process still runs.
func (p Process) Alive() bool { return p.read("cmdline") != "" }

// Signal sends the process a signal.
func (p Process) Signal(t testing.TB, signal syscall.Signal) {
	t.Helper()
	require.NoError(t, syscall.Kill(p.PID, signal))
}

// PSS is the process's memory in bytes, with shared pages divided among their users.
func (p Process) PSS() int64 { return p.kilobytes("smaps_rollup", "Pss:") << 10 }

// PrivateMemory is the part of PSS that no file backs.
func (p Process) PrivateMemory() int64 { return p.kilobytes("smaps_rollup", "Pss_Anon:") << 10 }

// RSS is the process's resident memory in bytes.
func (p Process) RSS() int64 { return p.kilobytes("status", "VmRSS:") << 10 }

// PeakRSS is the most resident memory that the process has had, in bytes.
func (p Process) PeakRSS() int64 { return p.kilobytes("status", "VmHWM:") << 10 }

func (p Process) kilobytes(file, field string) int64 {
	for line := range strings.Lines(p.read(file)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == field {
			n, _ := strconv.ParseInt(fields[1], 10, 64)
			return n
		}
	}
	return 0
}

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
)

// Process is a process in a container.
type Process struct {
	PID  int
	Args []string
	Env  map[string]string
}

// Processes lists the live processes of a container, as the given Pod object knows it.
func Processes(t testing.TB, pod *corev1.Pod, container string) []Process {
	t.Helper()
	belongs := isInContainer(t, pod, container)
	directories, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	var processes []Process
	for _, directory := range directories {
		pid, _ := strconv.Atoi(filepath.Base(directory))
		process := Process{PID: pid, Env: map[string]string{}}
		if !belongs(process) || !process.Alive() {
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

func isInContainer(t testing.TB, pod *corev1.Pod, container string) func(Process) bool {
	t.Helper()
	if !hasNode() {
		return func(p Process) bool { return strings.Contains(p.read("environ"), string(pod.UID)) }
	}
	statuses := containerStatuses(pod)
	index := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container && s.ContainerID != "" })
	require.GreaterOrEqual(t, index, 0, "pod %s has no started container %s", pod.Name, container)
	id := strings.TrimPrefix(statuses[index].ContainerID, "containerd://")
	return func(p Process) bool { return strings.Contains(p.read("cgroup"), id) }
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

// HasPending reports whether a stopped process has been sent the signal.
func (p Process) HasPending(signal syscall.Signal) bool {
	_, rest, _ := strings.Cut(p.read("status"), "ShdPnd:")
	var mask uint64
	_, _ = fmt.Sscanf(rest, "%x", &mask) // A process that has ended has none.
	return mask&(1<<(signal-1)) != 0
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

// KillSidecars kills the sidecars of the components, and with them their shards.
func KillSidecars(t *testing.T, components ...string) {
	t.Helper()
	for _, component := range components {
		pod := ComponentPod(t, component)
		processes := Processes(t, pod, Sidecar)
		Agent(t, pod).Signal(t, syscall.SIGKILL)
		Eventually(t, "no process is left behind", func() error {
			if i := slices.IndexFunc(processes, Process.Alive); i >= 0 {
				return fmt.Errorf("%v lives on", processes[i].Args)
			}
			return nil
		})
	}
}

// FissionProcesses finds every Fission process on the node that works on a namespace, in whatever pod.
func FissionProcesses(namespace string) (found []Process) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		process := Process{PID: pid}
		if !strings.HasPrefix(process.read("cmdline"), "/fission-bundle\x00") {
			continue
		}
		for variable := range strings.SplitSeq(process.read("environ"), "\x00") {
			if list, ok := strings.CutPrefix(variable, "FISSION_RESOURCE_NAMESPACES="); ok && slices.Contains(strings.Split(list, ","), namespace) {
				found = append(found, process)
			}
		}
	}
	return found
}

package inject

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nswatcher/internal/names"
)

const probeTimeoutSeconds = 5

// fitAroundMesh orders our containers and sets the sidecar's probes. Any container that is neither
// Fission's nor ours counts as a mesh's, so that no mesh need be known by name.
//
// Ours go last: a native proxy then starts before the sidecar and outlives it. A proxy that is not
// native starts after the sidecar, though it already captures the pod's ports, and may have had the
// probes rewritten to go through it. So beside a mesh the probes run inside the container.
//
// There is no startup probe, which would hold back Fission's container and so lengthen every restart.
// On kubelet 1.35.0 to 1.35.3 it could also keep that container from restarting.
func fitAroundMesh(pod *corev1.Pod) {
	var ours, others []corev1.Container
	for _, container := range pod.Spec.InitContainers {
		if isOurs(container) {
			ours = append(ours, container)
		} else {
			others = append(others, container)
		}
	}
	pod.Spec.InitContainers = slices.Concat(others, ours)

	meshed := len(others) > 0 || len(pod.Spec.Containers) > 1
	probe := func(path string, period, failures int32) *corev1.Probe {
		p := &corev1.Probe{PeriodSeconds: period, FailureThreshold: failures, SuccessThreshold: 1, TimeoutSeconds: probeTimeoutSeconds}
		if meshed {
			p.Exec = &corev1.ExecAction{Command: []string{names.SharedBinary, "agent", "probe", path}}
		} else {
			p.HTTPGet = &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(names.AdminPort), Scheme: corev1.URISchemeHTTP}
		}
		return p
	}
	sidecar := SidecarOf(pod)
	sidecar.LivenessProbe = probe(names.LivePath, 10, 6)
	sidecar.ReadinessProbe = probe(names.ReadyPath, 1, 3)
	if meshed {
		// Each of these starts a process.
		sidecar.ReadinessProbe = probe(names.ReadyPath, 3, 3)
	}
}

// ProbeCommand is `nswatcher agent probe`.
func ProbeCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "probe PATH",
		Short:     "Ask the sidecar in this container whether it is live or ready",
		Hidden:    true,
		ValidArgs: []string{names.LivePath, names.ReadyPath},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			return askProbe(cmd.Context(), "http://127.0.0.1:"+strconv.Itoa(names.AdminPort)+args[0])
		},
	}
}

func askProbe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: probeTimeoutSeconds * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", request.URL.Path, response.Status)
	}
	return nil
}

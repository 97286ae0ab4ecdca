package main

import (
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// fissionMetricsPort is what Fission's ServiceMonitors and PodMonitors select.
const fissionMetricsPort = 8080

type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// serveTargets speaks Prometheus's HTTP service discovery.
func serveTargets(address string) error {
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		pods, err := lab.Kube.CoreV1().Pods(lab.FissionNamespace()).List(r.Context(), metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		groups := []targetGroup{}
		for _, pod := range pods.Items {
			groups = append(groups, targetsOf(&pod)...)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(groups)
	}))
}

// targetsOf ignores the ports of native sidecars, as older Prometheus does.
func targetsOf(pod *corev1.Pod) []targetGroup {
	if pod.Status.Phase != corev1.PodRunning {
		return nil
	}
	var groups []targetGroup
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			var job string
			switch {
			case port.Name == lab.Sidecar:
				job = lab.Sidecar
			case port.ContainerPort == fissionMetricsPort && pod.Labels["svc"] != "":
				job = pod.Labels["svc"]
			default:
				continue
			}
			groups = append(groups, targetGroup{
				Targets: []string{net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))},
				Labels:  map[string]string{"job": job, "namespace": pod.Namespace, "pod": pod.Name, "container": container.Name},
			})
		}
	}
	return groups
}

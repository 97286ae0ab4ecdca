package shared

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// This compares the injector's policies with the ports that really listen.
func TestSecurityPortsAreClosedOrCoveredByPolicy(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	endpoint := ns.Serve(lab.Function{})
	for component, public := range map[string][]int32{"router": {8080, 8888, 8891}, "executor": {8080, 8891}} {
		pod := lab.ComponentPod(t, component)
		policy, err := lab.Kube.NetworkingV1().NetworkPolicies(pod.Namespace).Get(t.Context(), "nswatcher-ingress-"+component, metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, map[string]string{"svc": pod.Labels["svc"]}, policy.Spec.PodSelector.MatchLabels)

		lab.WaitServed(t, endpoint.Path, endpoint.Code)
		var open, closed []int32
		for _, port := range securityListeners(t, lab.Agent(t, pod)) {
			if securityOpenToAll(policy, port) {
				open = append(open, port)
			} else {
				closed = append(closed, port)
			}
		}
		assert.ElementsMatch(t, public, open, "the %s's ports that any pod may reach; the API filter's is not among them", component)
		assert.Equal(t, component == "executor", slices.Contains(closed, 8890), "whether the %s takes the routers' streams, on one of %v", component, closed)

		admin := "http://" + net.JoinHostPort(pod.Status.PodIP, "8891")
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			request, err := http.NewRequestWithContext(t.Context(), method, admin+"/drain", nil)
			require.NoError(t, err)
			response, err := lab.Do(request)
			require.NoError(t, err)
			assert.Equal(t, http.StatusNotFound, response.Status, "%s /drain on the %s's admin port", method, component)
		}
	}
}

// securityListeners lists the pod's TCP ports that are bound to more than loopback.
func securityListeners(t *testing.T, process lab.Process) []int32 {
	t.Helper()
	const listening, loopback = "0A", "0100007F"
	var ports []int32
	for line := range strings.Lines(lab.Run(t, "cat", fmt.Sprintf("/proc/%d/net/tcp", process.PID), fmt.Sprintf("/proc/%d/net/tcp6", process.PID))) {
		fields := strings.Fields(line)
		if address, hexPort, _ := strings.Cut(fields[1], ":"); fields[3] == listening && address != loopback {
			port, err := strconv.ParseUint(hexPort, 16, 16)
			require.NoError(t, err)
			ports = append(ports, int32(port))
		}
	}
	return ports
}

func securityOpenToAll(policy *networkingv1.NetworkPolicy, port int32) bool {
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		return len(rule.From) == 0 && slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			return p.Port.IntVal == port || (p.EndPort != nil && p.Port.IntVal <= port && port <= *p.EndPort)
		})
	})
}

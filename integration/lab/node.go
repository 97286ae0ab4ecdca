package lab

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// SecondNodePods starts the address of each pod on the second node.
	SecondNodePods = "10.89."

	secondNodeName = "lab2"
	closedTaint    = "lab.local/closed=true:NoSchedule"
)

// Node is the lab's second node. Only the pods that a test moves there run on it.
type Node struct{ t testing.TB }

// SecondNode adds the node until the test ends. It follows Use.
func SecondNode(t testing.TB) Node {
	t.Helper()
	t.Cleanup(func() { assert.NoError(t, run(Path("integration/node"), "down")) })
	Run(t, Path("integration/node"), "up")
	return Node{t}
}

// Move replaces the pods of some of Fission's components with pods on this node.
func (n Node) Move(components ...string) {
	n.t.Helper()
	Run(n.t, "kubectl", "taint", "node", secondNodeName, closedTaint+"-")
	Run(n.t, "kubectl", "cordon", "lab")
	defer Run(n.t, "kubectl", "uncordon", "lab")
	defer Run(n.t, "kubectl", "taint", "node", secondNodeName, closedTaint)
	for _, component := range components {
		Run(n.t, "kubectl", "-n", FissionNamespace(), "delete", "pods", "-l", "svc="+component, "--wait=false")
	}
	for _, component := range components {
		Eventually(n.t, "the "+component+" to be scheduled on the second node", func() error {
			if pods := Pods(n.t, FissionNamespace(), "svc="+component); len(pods) != 1 || pods[0].Spec.NodeName != secondNodeName {
				return fmt.Errorf("there are %d pods, and none is there", len(pods))
			}
			return nil
		})
	}
}

// Admit lets the scheduler use the node while place runs.
func (n Node) Admit(place func()) {
	n.t.Helper()
	Run(n.t, "kubectl", "taint", "node", secondNodeName, closedTaint+"-")
	defer Run(n.t, "kubectl", "taint", "node", secondNodeName, closedTaint)
	place()
}

// Cut makes the node unreachable. The lab's control plane takes ten minutes to notice, so evict its pods yourself.
func (n Node) Cut() { n.t.Helper(); Run(n.t, Path("integration/node"), "cut") }

// Heal undoes Cut.
func (n Node) Heal() { n.t.Helper(); Run(n.t, Path("integration/node"), "heal") }

// EnforceNetworkPolicy has the first node enforce NetworkPolicies until the test ends. It follows Use.
// Enforcement begins a moment later, so wait for a refusal.
func EnforceNetworkPolicy(t testing.TB) {
	t.Helper()
	t.Cleanup(func() { assert.NoError(t, cluster("stop", "netpol")) })
	require.NoError(t, cluster("start", "netpol"))
}

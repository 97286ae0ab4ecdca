// Command netpol enforces NetworkPolicy on the node that it is given, with kube-router's controller.
// kube-router's own binary does the same, but takes minutes longer to compile.
package main

import (
	"errors"
	"log"
	"os"
	"sync"

	"github.com/cloudnativelabs/kube-router/v2/pkg/controllers/netpol"
	"github.com/cloudnativelabs/kube-router/v2/pkg/healthcheck"
	"github.com/cloudnativelabs/kube-router/v2/pkg/options"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: netpol NODE")
	}
	log.Fatal(enforce(os.Args[1]))
}

func enforce(node string) error {
	cluster, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	pods, namespaces := factory.Core().V1().Pods().Informer(), factory.Core().V1().Namespaces().Informer()
	policies := factory.Networking().V1().NetworkPolicies().Informer()
	factory.Start(wait.NeverStop)
	factory.WaitForCacheSync(wait.NeverStop)

	config := options.NewKubeRouterConfig()
	config.EnableIPv4, config.HostnameOverride = true, node
	iptables, ipsets, err := netpol.NewIPTablesHandlers(config)
	if err != nil {
		return err
	}
	controller, err := netpol.NewNetworkPolicyController(client, config, pods, policies, namespaces, new(sync.Mutex), iptables, ipsets)
	if err != nil {
		return err
	}
	_, podsErr := pods.AddEventHandler(controller.PodEventHandler)
	_, namespacesErr := namespaces.AddEventHandler(controller.NamespaceEventHandler)
	_, policiesErr := policies.AddEventHandler(controller.NetworkPolicyEventHandler)
	if err := errors.Join(podsErr, namespacesErr, policiesErr); err != nil {
		return err
	}

	// The controller blocks unless its heartbeats are read.
	heartbeats, running := make(chan *healthcheck.ControllerHeartbeat), new(sync.WaitGroup)
	running.Add(1)
	go controller.Run(heartbeats, wait.NeverStop, running)
	for {
		<-heartbeats
	}
}

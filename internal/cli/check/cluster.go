package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/cli/install"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/settings"
)

var errNoFission = errors.New("the Deployment of Fission's executor was not found")

// cluster holds the state that several checks share. Each part comes with the error, if any, from reading it.
type cluster struct {
	options
	config   *rest.Config
	client   kubernetes.Interface
	metadata metadata.Interface
	server   *version.Info

	// fissionNamespace is empty if Fission could not be found.
	fissionNamespace string
	injected         injection.Config
	installErr       error
	// settingsErr is set if the ConfigMap's settings are invalid, and therefore not in effect.
	settingsErr error
	// developer is true if the user can read only their own namespaces. The report is then limited to those.
	developer bool

	workloads    []workload
	workloadsErr error
	leases       []coordinationv1.Lease
	leasesErr    error

	pods       func() ([]corev1.Pod, error)
	namespaces func() ([]corev1.Namespace, error)
	audits     func() []audit
}

// workload is the Deployment or DaemonSet of one of fission.Components.
type workload struct {
	component fission.Component
	metav1.ObjectMeta
	pod              *corev1.Pod
	fissionContainer *corev1.Container
	stopped          bool
}

func (w workload) env(name string) string { return fission.ContainerEnv(w.fissionContainer)(name) }

func connect(ctx context.Context, config *rest.Config, o options) (*cluster, error) {
	// One run makes several hundred access reviews.
	config.QPS, config.Burst = 500, 1000
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	server, err := discovery.ToDiscoveryInterfaceWithContext(client.Discovery()).ServerVersionWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("reaching the cluster at %s: %w", config.Host, err)
	}
	c := &cluster{options: o, config: config, client: client, server: server}
	if c.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("creating the metadata client: %w", err)
	}
	c.load(ctx)
	return c, nil
}

func (c *cluster) load(ctx context.Context) {
	c.injected = c.planned
	c.installErr = c.findInstall(ctx)
	c.workloadsErr = c.findWorkloads(ctx)
	c.developer = c.isDeveloper(ctx)
	if c.leasesErr = c.installErr; c.leasesErr == nil {
		var leases *coordinationv1.LeaseList
		if leases, c.leasesErr = c.client.CoordinationV1().Leases(c.fissionNamespace).List(ctx, metav1.ListOptions{}); c.leasesErr == nil {
			c.leases = leases.Items
		}
	}
	c.pods = sync.OnceValues(func() ([]corev1.Pod, error) {
		pods, err := c.client.CoreV1().Pods(c.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: fission.SvcLabel})
		if err != nil {
			return nil, err
		}
		return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || fission.HasEnded(&pod)
		}), nil
	})
	c.namespaces = sync.OnceValues(func() ([]corev1.Namespace, error) {
		namespaces, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return namespaces.Items, nil
	})
	c.audits = sync.OnceValue(func() []audit {
		return parallelMap(c.installed(), func(component fission.Component) audit { return c.audit(ctx, component) })
	})
}

func (c *cluster) findInstall(ctx context.Context) error {
	configMap, err := install.Find(ctx, c.client, c.hint)
	if err != nil {
		return err
	}
	c.fissionNamespace = configMap.Namespace
	injected, err := injection.ParseConfig([]byte(configMap.Data[injection.ConfigMapKey]))
	if err != nil {
		return fmt.Errorf("this command's version may differ from the chart's: %w", err)
	}
	c.injected = injected
	c.readSettings(configMap)
	return nil
}

func (c *cluster) findWorkloads(ctx context.Context) error {
	deployments := func(namespace string) ([]workload, error) {
		list, err := c.client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{LabelSelector: fission.SvcLabel})
		if err != nil {
			return nil, err
		}
		var found []workload
		for _, d := range list.Items {
			found = appendWorkload(found, d.ObjectMeta, &d.Spec.Template, d.Spec.Replicas != nil && *d.Spec.Replicas == 0)
		}
		return found, nil
	}
	var err error
	if c.fissionNamespace != "" {
		c.workloads, err = deployments(c.fissionNamespace)
	} else {
		c.workloads, err = install.Search(c.hint, deployments)
	}
	if err != nil {
		return err
	}
	executor, found := c.workload(fission.Executor)
	if !found {
		return errNoFission
	}
	c.fissionNamespace = executor.Namespace
	c.workloads = slices.DeleteFunc(c.workloads, func(w workload) bool { return w.Namespace != c.fissionNamespace })

	daemonSets, err := c.client.AppsV1().DaemonSets(c.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: fission.SvcLabel})
	if err != nil {
		return err
	}
	for _, d := range daemonSets.Items {
		c.workloads = appendWorkload(c.workloads, d.ObjectMeta, &d.Spec.Template, false)
	}
	return nil
}

func appendWorkload(workloads []workload, meta metav1.ObjectMeta, template *corev1.PodTemplateSpec, stopped bool) []workload {
	pod := injection.PodOf(template)
	component, fissionContainer := injection.FissionContainerOf(pod)
	if fissionContainer == nil {
		return workloads
	}
	return append(workloads, workload{component: component, ObjectMeta: meta, pod: pod, fissionContainer: fissionContainer, stopped: stopped})
}

func (c *cluster) workload(component fission.Component) (workload, bool) {
	for _, w := range c.workloads {
		if w.component == component {
			return w, true
		}
	}
	return workload{}, false
}

// installed lists the components that should be running. It always includes the executor and the router, which are required.
func (c *cluster) installed() []fission.Component {
	return slices.DeleteFunc(slices.Clone(fission.Components), func(component fission.Component) bool {
		w, found := c.workload(component)
		return (!found || w.stopped) && component != fission.Executor && component != fission.Router
	})
}

func (c *cluster) withSidecars() []fission.Component {
	return slices.DeleteFunc(c.installed(), func(component fission.Component) bool {
		w, found := c.workload(component)
		return found && !component.NeedsSidecar(w.env)
	})
}

// lease returns the component's Lease, or nil if its sidecar has never been the leader.
func (c *cluster) lease(component fission.Component) *coordinationv1.Lease {
	for i := range c.leases {
		if c.leases[i].Name == heartbeat.LeaseName(component) {
			return &c.leases[i]
		}
	}
	return nil
}

func (c *cluster) executorHeartbeat() heartbeat.Beat {
	if lease := c.lease(fission.Executor); lease != nil {
		return heartbeat.Read(lease)
	}
	return heartbeat.Beat{}
}

// serving is how the installed Fission serves managed namespaces.
func (c *cluster) serving() fission.Serving {
	if c.injected.Settings.Mode == settings.ProvisionOnly {
		return fission.ProvisionOnly
	}
	found, _ := c.installedFission()
	serving, _ := fission.ServingFor(found, c.tenancyMode())
	return cmp.Or(c.executorHeartbeat().Serving, serving)
}

func (c *cluster) tenancyMode() string {
	if executor, found := c.workload(fission.Executor); found {
		return executor.env(fission.TenancyModeEnv)
	}
	return ""
}

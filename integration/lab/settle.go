package lab

import (
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Settle waits until Fission and nswatcher have rolled out, old pods are gone, every pod is injected as a new one
// would be and has read the current settings, and Fission's webhook answers. Use and Upgrade do so themselves.
func Settle(t testing.TB) {
	t.Helper()
	require.NoError(t, awaitSettled(FissionNamespace()))
	refreshRouterAddress()
}

func awaitSettled(namespace string) error {
	return poll(Timeout, "the install to settle", func() error { return settled(namespace) })
}

type workload struct {
	name      string
	template  corev1.PodTemplateSpec
	replicas  int32
	rolledOut bool
}

func listWorkloads(namespace string) ([]workload, error) {
	deployments, err := Kube.AppsV1().Deployments(namespace).List(background, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	daemonSets, err := Kube.AppsV1().DaemonSets(namespace).List(background, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var workloads []workload
	for _, d := range deployments.Items {
		replicas := *d.Spec.Replicas
		done := d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedReplicas == replicas && d.Status.ReadyReplicas == replicas
		workloads = append(workloads, workload{d.Name, d.Spec.Template, replicas, done})
	}
	for _, d := range daemonSets.Items {
		done := d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedNumberScheduled == 1 && d.Status.NumberReady == 1
		workloads = append(workloads, workload{d.Name, d.Spec.Template, 1, done})
	}
	return workloads, nil
}

func settled(namespace string) error {
	workloads, err := listWorkloads(namespace)
	if err != nil {
		return err
	}
	pods, err := Kube.CoreV1().Pods(namespace).List(background, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		hurryKafka(&pod)
	}
	podsOf := map[string][]corev1.Pod{}
	for _, w := range workloads {
		for _, pod := range pods.Items {
			if strings.HasPrefix(pod.Name, w.name+"-") && selects(w, pod) {
				podsOf[w.name] = append(podsOf[w.name], pod)
			}
		}
		if !w.rolledOut || len(podsOf[w.name]) != int(w.replicas) {
			return fmt.Errorf("%s is rolling out", w.name)
		}
	}
	if err := standbysAreAsWanted(namespace, workloads, pods.Items); err != nil {
		return err
	}
	// This comes first, because the injector's settings decide what a new pod would be.
	if err := settingsAreInForce(namespace, slices.Concat(slices.Collect(maps.Values(podsOf))...)); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := injectionIsCurrent(namespace, w, podsOf[w.name]); err != nil {
			return err
		}
	}
	if err := noDeadEndpoint(namespace, pods.Items, isStockService); err != nil {
		return err
	}
	if !slices.ContainsFunc(workloads, func(w workload) bool { return w.name == "webhook" }) {
		return nil
	}
	probe := &fv1.Environment{ObjectMeta: metav1.ObjectMeta{Name: "lab-probe"}, Spec: environmentSpec(0)}
	_, err = Fission.CoreV1().Environments(metav1.NamespaceDefault).Create(background, probe, dryRun)
	return err
}

// isStockService leaves out the Services whose pods nswatcher must replace with no failed call.
func isStockService(name string) bool {
	return name != "router" && !strings.HasPrefix(name, "nswatcher-")
}

// stockRouterIsReachable covers the second or so by which kube-proxy trails a router pod that has no bridge.
// Such a pod stops at once, so calls fail in that second with or without nswatcher.
func stockRouterIsReachable(namespace string) error {
	pods, err := Kube.CoreV1().Pods(namespace).List(background, metav1.ListOptions{LabelSelector: "svc=router"})
	if err != nil || len(pods.Items) == 0 {
		return err
	}
	if err := noDeadEndpoint(namespace, pods.Items, func(service string) bool { return service == "router" }); err != nil {
		return err
	}
	service, err := Kube.CoreV1().Services(namespace).Get(background, "router", metav1.GetOptions{})
	if err != nil {
		return err
	}
	connection, err := (&net.Dialer{Timeout: time.Second}).DialContext(background, "tcp", service.Spec.ClusterIP+":80")
	if err != nil {
		return err
	}
	return connection.Close()
}

// proxyRule is how kube-proxy comments on the rule that sends a Service's traffic to one pod.
var proxyRule = regexp.MustCompile(`"([^"/]+)/([^: ]+)\S* -> ([0-9.]+):\d+"`)

// noDeadEndpoint covers the moment for which kube-proxy still picks, at random, a pod that is gone.
// A connection made then hangs for a minute or more. Probing would find it only by chance, so this reads the rules.
func noDeadEndpoint(namespace string, pods []corev1.Pod, matters func(service string) bool) error {
	rules, err := Command{Args: []string{"iptables-save", "-t", "nat"}}.execute()
	if err != nil {
		return err
	}
	for _, rule := range proxyRule.FindAllStringSubmatch(rules.Stdout, -1) {
		ruleNamespace, service, ip := rule[1], rule[2], rule[3]
		if ruleNamespace == namespace && matters(service) && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.PodIP == ip }) {
			return fmt.Errorf("the Service %s still leads to %s, which is gone", service, ip)
		}
	}
	return nil
}

// hurryKafka kills stock Fission's Kafka consumer in a deleted pod. It ignores SIGTERM, and would hold up
// every rollout for its whole grace period, which the kubelet does not shorten once it has begun.
func hurryKafka(pod *corev1.Pod) {
	if pod.DeletionTimestamp == nil || pod.Labels["messagequeue"] != "kafka" {
		return
	}
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Running != nil {
			// This fails if the container has just ended.
			_ = run("ctr", "-n", "k8s.io", "tasks", "kill", "-s", "KILL", strings.TrimPrefix(status.ContainerID, "containerd://"))
		}
	}
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func selects(w workload, pod corev1.Pod) bool {
	return labels.SelectorFromSet(w.template.Labels).Matches(labels.Set(pod.Labels))
}

// injectionIsCurrent compares running pods with the pod that admission would make now.
func injectionIsCurrent(namespace string, w workload, pods []corev1.Pod) error {
	if w.template.Labels["svc"] == "" {
		return nil
	}
	pod := &corev1.Pod{ObjectMeta: *w.template.ObjectMeta.DeepCopy(), Spec: w.template.Spec}
	pod.GenerateName = w.name + "-"
	fresh, err := Kube.CoreV1().Pods(namespace).Create(background, pod, dryRun)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if injection(&pod) != injection(fresh) || !IsReady(&pod) {
			return fmt.Errorf("pod %s has yet to be replaced", pod.Name)
		}
	}
	return nil
}

// injection leaves out the settings that a pod started with, unless it is of the release, which follows no others.
func injection(pod *corev1.Pod) string {
	shape := pod.Annotations["nswatcher.fission.io/shape"]
	var summary strings.Builder
	fmt.Fprintln(&summary, shape)
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		fmt.Fprintln(&summary, c.Name, c.Image, c.Command, c.Args, c.Resources.String())
		for _, variable := range c.Env {
			if shape == "" || variable.Name != "NSWATCHER_SETTINGS" {
				fmt.Fprintln(&summary, variable.Name, variable.Value)
			}
		}
	}
	return summary.String()
}

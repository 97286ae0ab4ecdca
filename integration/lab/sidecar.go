package lab

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// runSidecar does for the sidecar of a component's pod what a kubelet would. It gives the sidecar an address, a root
// directory, its variables and its ServiceAccount's token, and restarts it when it ends.
func runSidecar(namespace, component, ip string) error {
	var pod *corev1.Pod
	err := poll(Timeout, "its pod", func() error {
		pods, err := Kube.CoreV1().Pods(namespace).List(background, metav1.ListOptions{LabelSelector: "svc=" + component})
		if err != nil || len(pods.Items) == 0 {
			return errors.Join(err, errors.New("there is none"))
		}
		pod = &pods.Items[0]
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		_, err = Kube.CoreV1().Pods(namespace).UpdateStatus(background, pod, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	network, root := "/run/netns/"+pod.Name, clusterPath("roots", pod.Name)
	if err := errors.Join(connect(component, pod), fillRoot(root, pod)); err != nil {
		return err
	}
	if component == "router" {
		routerIP.Store(ip + ":8888")
		if err := serveNoRoutes(network); err != nil {
			return err
		}
	}
	log, err := os.Create(clusterPath("log", component+"-sidecar.log"))
	if err != nil {
		return err
	}
	sidecar := *SidecarOf(pod)
	go func() {
		runtime.LockOSThread() // Pdeathsig follows the thread that started the process.
		for ; ; time.Sleep(pollInterval) {
			process := exec.CommandContext(background, "nsenter", slices.Concat([]string{"--net=" + network, "chroot", root}, sidecar.Command, sidecar.Args)...)
			process.Env, process.Stdout, process.Stderr = environmentOf(pod, sidecar), log, log
			process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			fmt.Fprintln(log, "The sidecar has ended:", process.Run())
		}
	}()
	return nil
}

// connect gives the pod a network namespace on the lab's bridge, in place of any that an earlier run left.
func connect(link string, pod *corev1.Pod) error {
	return run("bash", "-ec", `ip link delete "$0" || true; ip netns delete "$1" || true
ip netns add "$1"
ip link add "$0" type veth peer name eth0 netns "$1"
ip link set "$0" master cni0 up
ip -n "$1" link set lo up
ip -n "$1" addr add "$2/16" dev eth0
ip -n "$1" link set eth0 up
ip neighbour flush to "$2"`, link, pod.Name, pod.Status.PodIP)
}

func fillRoot(root string, pod *corev1.Pod) error {
	token, err := Kube.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(background, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	secrets := filepath.Join(root, "var/run/secrets/kubernetes.io/serviceaccount")
	return errors.Join(
		os.RemoveAll(root),
		run("install", "-D", Path("bin/nswatcher"), filepath.Join(root, "nswatcher-shared/nswatcher")),
		run("install", "-D", clusterPath("pki/ca.crt"), filepath.Join(secrets, "ca.crt")),
		os.WriteFile(filepath.Join(secrets, "token"), []byte(token.Status.Token), 0o600))
}

func environmentOf(pod *corev1.Pod, container corev1.Container) []string {
	fields := map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID), "status.podIP": pod.Status.PodIP}
	environment := []string{"PATH=" + os.Getenv("PATH"), "KUBERNETES_SERVICE_HOST=" + NodeIP, "KUBERNETES_SERVICE_PORT=6443"}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef != nil {
			variable.Value = fields[variable.ValueFrom.FieldRef.FieldPath]
		}
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	return environment
}

// serveNoRoutes answers in the place of Fission's router, as that does when no static namespace has a trigger.
func serveNoRoutes(network string) error {
	listener, err := inNetwork(network, func() (net.Listener, error) { return new(net.ListenConfig).Listen(background, "tcp", "127.0.0.1:8887") })
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/router-healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: Timeout}
	go func() { _ = server.Serve(listener) }()
	return nil
}

package lab

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// describeNamespace gathers what explains a failed test. It is best effort: the cluster may be broken.
func describeNamespace(name string) string {
	var report strings.Builder
	fmt.Fprintf(&report, "---- namespace %s\n", name)
	if object, err := Kube.CoreV1().Namespaces().Get(background, name, metav1.GetOptions{}); err == nil {
		for _, c := range object.Status.Conditions {
			fmt.Fprintf(&report, "%s=%s %s: %s\n", c.Type, c.Status, c.Reason, c.Message)
		}
	}
	report.WriteString(kubectlTail(15, "get", "pods", "-n", name))
	report.WriteString(kubectlTail(25, "events", "-n", name))
	pods, err := Kube.CoreV1().Pods(FissionNamespace()).List(background, metav1.ListOptions{})
	if err != nil {
		return report.String() + err.Error()
	}
	for _, pod := range pods.Items {
		log, _ := readLog(&pod, Sidecar)
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(log)), func(line string) bool { return !strings.Contains(line, name) })
		if len(lines) > 0 {
			fmt.Fprintf(&report, "-- sidecar of %s\n%s", pod.Name, tail(lines, 15))
		}
	}
	return report.String()
}

// describeInstall shows Fission's pods, and the logs of the containers that are unwell.
func describeInstall() string {
	namespace := FissionNamespace()
	var report strings.Builder
	report.WriteString(kubectlTail(30, "get", "pods", "-n", namespace))
	report.WriteString(kubectlTail(10, "events", "-n", namespace, "--types", "Warning"))
	pods, err := Kube.CoreV1().Pods(namespace).List(background, metav1.ListOptions{})
	if err != nil {
		return report.String() + err.Error()
	}
	for _, pod := range pods.Items {
		for _, status := range containerStatuses(&pod) {
			if log, err := readLog(&pod, status.Name); err == nil && (!status.Ready || pod.Labels["svc"] == "" && strings.Contains(log, `"ERROR"`)) {
				fmt.Fprintf(&report, "-- %s of %s\n%s", status.Name, pod.Name, tail(slices.Collect(strings.Lines(log)), 10))
			}
		}
	}
	return report.String()
}

func kubectlTail(count int, args ...string) string {
	result, _ := Command{Args: append([]string{"kubectl", "--request-timeout", "10s"}, args...)}.execute()
	return tail(slices.Collect(strings.Lines(result.String())), count)
}

func tail(lines []string, count int) string {
	var text strings.Builder
	for _, line := range lines[max(0, len(lines)-count):] {
		fmt.Fprintf(&text, "%.500s\n", strings.TrimSuffix(line, "\n"))
	}
	return text.String()
}

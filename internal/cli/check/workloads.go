package check

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/cli/podhttp"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

const shardsCheck check = "shards"

func (t tenant) shards(ctx context.Context) []finding {
	if t.serving() != fission.BySidecars {
		return nil
	}
	pods, err := t.cluster.pods()
	if err != nil {
		return []finding{shardsCheck.unknown("the state of its shards", err)}
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		component, _ := injection.FissionContainerOf(&pod)
		return !component.ServesNamespaces || component == fission.Router || component == fission.Executor || injection.SidecarOf(&pod) == nil
	})
	findings := slices.Concat(parallelMap(pods, func(pod corev1.Pod) []finding { return t.shardsIn(ctx, &pod) })...)
	return orPass(findings, shardsCheck.pass("its shards are asleep, and start when there is work"))
}

func (t tenant) shardsIn(ctx context.Context, pod *corev1.Pod) []finding {
	body, err := podhttp.Get(ctx, t.config, t.fissionNamespace, pod.Name, names.AdminPort, names.ShardsPath)
	var infos []usage.Shard
	if err == nil {
		err = json.Unmarshal(body, &infos)
	}
	if err != nil {
		return []finding{shardsCheck.unknown("which shards pod "+pod.Name+" runs", err)}
	}
	var findings []finding
	for _, info := range infos {
		if info.Namespace != t.Name {
			continue
		}
		which := "its " + info.Component + " shard in pod " + pod.Name
		switch info.State {
		case usage.Failing:
			findings = append(findings, shardsCheck.fail("%s is failing, after %d restarts", which, info.Restarts).withSymptom("that component does not serve this namespace").
				withFix("see `nswatcher logs %s`", t.Name))
		case usage.Refused:
			findings = append(findings, shardsCheck.fail("%s is refused for lack of memory", which).withSymptom("that component does not serve this namespace").
				withFix("raise shards.memoryBudget or shards.memoryCap in nswatcher's Helm values, as the namespace's conditions say"))
		case usage.Starting, usage.Serving:
			findings = append(findings, shardsCheck.pass("%s is %s", which, info.State))
		case usage.Asleep: // It starts when it is needed.
		}
	}
	return findings
}

// fissionWorkloads are label selectors for the Deployments and pods that the executor and the builder manager create.
var fissionWorkloads = []string{"executorType", "owner=buildermgr"}

func (t tenant) pods(ctx context.Context) []finding {
	const id check = "pods"
	const symptom = "calls or builds that need the pod time out"
	var findings []finding
	for _, selector := range fissionWorkloads {
		options := metav1.ListOptions{LabelSelector: selector}
		deployments, err := t.client.AppsV1().Deployments(t.Name).List(ctx, options)
		if err != nil {
			return append(findings, id.unknown("whether function pods can be created", err))
		}
		for _, deployment := range deployments.Items {
			if why := health.CannotCreate(&deployment); why != nil {
				findings = append(findings, id.fail("%s", why.Message).withSymptom(symptom).
					withFix("relax the quota or policy that this message names; docs/troubleshooting.md has examples"))
			}
		}
		pods, err := t.client.CoreV1().Pods(t.Name).List(ctx, options)
		if err != nil {
			return append(findings, id.unknown("whether function pods can start", err))
		}
		for _, pod := range pods.Items {
			if why := health.CannotStart(&pod); why != nil {
				findings = append(findings, id.fail("%s", why.Message).withSymptom(symptom).
					withFix("see `kubectl -n %s describe pod %s`; a private image needs accounts.imagePullSecrets in nswatcher's Helm values", t.Name, pod.Name))
			}
		}
	}
	return orPass(findings, id.pass("no function or builder pod is blocked from starting"))
}

func (t tenant) podSecurity(context.Context) []finding {
	const id check = "pod-security"
	const enforce = "pod-security.kubernetes.io/enforce"
	if t.Labels[enforce] != "restricted" {
		return []finding{id.pass("no label enforces the restricted Pod Security level")}
	}
	return []finding{id.warn("Pod Security enforces the restricted level, which Fission's fetcher does not meet by default").
		withSymptom("function pods are refused (FailedCreate), so calls time out").
		withFix("give each Environment the security contexts of docs/examples/restricted-environment.yaml, or: kubectl label --overwrite namespace %s %s=baseline", t.Name, enforce)}
}

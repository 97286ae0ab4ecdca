package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/ledger"
	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/queue"
)

// containerAnnotation on a specialized pod has the ID of the runtime container that loaded the function.
// With template.InputsAnnotation it is the pod's record, from which the next leader takes the pod over.
const containerAnnotation = names.AnnotationPrefix + "container"

// exitPatience is how long a pod that refuses connections is kept, so that the kubelet can report how its runtime ended.
const exitPatience = 10 * time.Second

// specializedPod is a pool's pod that has loaded a function.
type specializedPod struct {
	name              string
	uid               types.UID
	inputs, container string
	since             time.Time
	isInherited       bool
	// isShared is true for a pod that stays in its pool, and so is not deleted for the sake of one function.
	isShared bool
	// mayHaveCalls is true if a router that does not report may be calling the pod.
	mayHaveCalls bool
	// refuses is true from when a router cannot connect to the pod until the kubelet says why.
	refuses bool
}

func isClaimed(pod *corev1.Pod) bool {
	return pod.Labels[fission.ExecutorTypeLabel] == fission.PoolExecutor && pod.Labels[fission.PooledLabel] == "false"
}

func containerOf(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == name {
			return c
		}
	}
	return corev1.ContainerStatus{}
}

func runtimeOf(pod *corev1.Pod) corev1.ContainerStatus {
	return containerOf(pod, pod.Annotations[template.RuntimeAnnotation])
}

func addressOf(pod *corev1.Pod, port int) string {
	return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(port))
}

// refreshPods takes over the claimed pods that it does not know, and retires those that must get no more calls.
func (f *function) refreshPods(labelled []*corev1.Pod) {
	for _, pod := range labelled {
		record := &specializedPod{
			name: pod.Name, uid: pod.UID, inputs: pod.Annotations[template.InputsAnnotation], container: pod.Annotations[containerAnnotation],
			since: time.Now(), isInherited: true,
		}
		record.mayHaveCalls = record.container == ""
		if isClaimed(pod) && f.pods[pod.UID] == nil && !f.isSpecializing(pod.UID) && (f.duty != lendOnly || record.container != "") {
			f.pods[pod.UID] = record
			f.ledger.AddPod(pod.UID, addressOf(pod, fission.RuntimePort), true, time.Now())
		}
	}
	for id, p := range f.pods {
		pod, found := f.Pods.Get(f.namespace, p.name)
		if !found || pod.UID != p.uid {
			f.removePod(id)
			continue
		}
		if why, must := f.mustRetire(p, pod); must {
			f.ledger.Retire(id, why)
		}
	}
}

func (f *function) mustRetire(p *specializedPod, pod *corev1.Pod) (_ ledger.Retirement, must bool) {
	switch runtime := runtimeOf(pod); {
	case p.container == "":
		return ledger.Outdated, true
	case p.isInherited && f.routers.missedOne.Load():
		p.mayHaveCalls = true
		return ledger.Abandoned, true
	case runtime.ContainerID != p.container || runtime.State.Running == nil:
		f.warnOfCrash(pod)
		if p.refuses && f.duty != lendOnly && f.ledger.IsReleased(p.uid) {
			f.deletions.Add(deletionOf(pod))
		}
		p.refuses = false
		return ledger.Unwanted, true
	case f.duty == lendOnly:
		return 0, false // Fission's executor may have deleted it, but it answers until its grace period ends.
	case !fission.IsPodReady(pod):
		return ledger.Unwanted, true
	default:
		return ledger.Outdated, f.recipe.isVoid() || (f.recipe.inputs != "" && f.recipe.inputs != p.inputs)
	}
}

func (f *function) warnOfCrash(pod *corev1.Pod) {
	runtime := runtimeOf(pod)
	if ended := cmp.Or(runtime.State.Terminated, runtime.LastTerminationState.Terminated); ended != nil && pod.DeletionTimestamp == nil && f.duty != lendOnly {
		f.warn(f.ctx, causef(reasons.RuntimeExited, "The runtime of Function %s exited with code %d (%s), so its pod is replaced.", f.id.Name, ended.ExitCode, ended.Reason))
	}
}

// releasePod deletes a pod that has no calls. The ledger keeps it until it is gone.
func (f *function) releasePod(id types.UID) {
	p := f.pods[id]
	if p.isShared || f.duty == lendOnly {
		f.removePod(id)
		return
	}
	// A silent router's calls may finish, unless the pod is in the way of the others'.
	mayFinish := p.mayHaveCalls && (p.container == "" || len(f.pods) < f.ledger.Limits.MaxPods)
	key := deletion{Namespace: f.namespace, Name: p.name, UID: p.uid, AtOnce: !mayFinish}.key()
	if p.refuses {
		f.deletions.AddAfter(key, exitPatience)
	} else {
		f.deletions.Add(key)
	}
}

func (f *function) removePod(id types.UID) {
	if f.recipe.function != nil {
		f.metrics.running.WithLabelValues(f.namespace, f.namespace, f.id.Name).Observe(time.Since(f.pods[id].since).Seconds())
	}
	delete(f.pods, id)
	f.ledger.RemovePod(id)
}

// deletion is an item of the queue of pods to delete.
type deletion struct {
	Namespace, Name string
	UID             types.UID
	// AtOnce skips the grace period, through which the pod would only sleep.
	AtOnce bool
}

func deletionOf(pod *corev1.Pod) string {
	return deletion{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, AtOnce: true}.key()
}

func (d deletion) key() string {
	encoded, _ := json.Marshal(d) // Strings and booleans always encode.
	return string(encoded)
}

func (t *term) deletePod(ctx context.Context, item queue.Item) error {
	var d deletion
	if err := json.Unmarshal([]byte(item.Name), &d); err != nil {
		return err
	}
	if t.dutyIn(d.Namespace) == lendOnly {
		if pod, found := t.Pods.Get(d.Namespace, d.Name); found && pod.UID == d.UID {
			t.deletions.AddAfter(item.Name, longestRetry) // The namespace may be served again.
		}
		return nil
	}
	options := metav1.NewPreconditionDeleteOptions(string(d.UID))
	if d.AtOnce {
		// Zero would remove the object before the kubelet has stopped the containers.
		options.GracePeriodSeconds = new(int64(1))
	}
	if err := t.Client.CoreV1().Pods(d.Namespace).Delete(ctx, d.Name, *options); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting a function's pod: %w", err)
	}
	return nil
}

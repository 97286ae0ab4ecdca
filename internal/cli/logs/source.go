package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// overlap is how much of a log is read again after reconnecting, because lines from stdout and stderr are not strictly in order.
const overlap = time.Second

// source is the log of one container, or else the tenant's Events, and how far it has been read.
type source struct {
	namespace, pod, container string
	// origin is the prefix of its lines.
	origin string
	// ended is true if the pod had already succeeded or failed when it was found.
	ended bool
	// since is where the next read starts. seen holds the lines already delivered from that time on, so that none is printed twice.
	since time.Time
	seen  map[line]struct{}
}

// findSources lists the sidecars, the standbys and the injectors that have a log, or else the tenant's own pods and Events.
func (r *reader) findSources(ctx context.Context) (map[types.UID]*source, error) {
	sources, namespace, containerOf := map[types.UID]*source{}, r.fissionNamespace, ourContainer
	if r.functions {
		namespace, containerOf = r.tenant, tenantsContainer
		sources[eventsID] = &source{namespace: namespace, since: r.since}
	}
	pods, err := r.client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the pods in %s: %w", namespace, err)
	}
	for _, pod := range pods.Items {
		if container, found := containerOf(&pod); found {
			sources[pod.UID] = &source{
				namespace: namespace, pod: pod.Name, container: container, origin: path.Join(pod.Labels[fission.FunctionNameLabel], pod.Name),
				ended: fission.HasEnded(&pod), since: r.since, seen: map[line]struct{}{},
			}
		}
	}
	return sources, nil
}

func hasLog(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil
}

func ourContainer(pod *corev1.Pod) (string, bool) {
	_, isFissions := fission.ComponentLabelled(pod.Labels)
	isInjector := pod.Labels["app.kubernetes.io/name"] == names.Product && pod.Labels["app.kubernetes.io/component"] == injector
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ((isFissions || names.IsStandby(pod.Labels)) && c.Name == names.Product) || (isInjector && c.Name == injector) {
			return c.Name, hasLog(c)
		}
	}
	return "", false
}

// injector is both the component label and the container name in the injector's Deployment.
const injector = "injector"

// read calls found for each of the tenant's lines that no earlier read delivered. A deleted pod is not an error.
func (r *reader) read(ctx context.Context, s *source, follow bool, found func(line)) error {
	if s.pod == "" {
		return r.readEvents(ctx, s, found)
	}
	options := &corev1.PodLogOptions{Container: s.container, Follow: follow, Timestamps: true}
	if !s.since.IsZero() {
		options.SinceTime = &metav1.Time{Time: s.since}
	}
	body, err := r.client.CoreV1().Pods(s.namespace).GetLogs(s.pod, options).Stream(ctx)
	if err == nil {
		defer body.Close()
		err = s.scan(body, func(l line) bool { return r.functions || l.isAbout(r.tenant) }, found)
	}
	// The node may have removed the log of a pod that has ended.
	if err == nil || apierrors.IsNotFound(err) || (s.ended && apierrors.IsBadRequest(err)) {
		return nil
	}
	return fmt.Errorf("reading the log of pod %s: %w", s.pod, err)
}

func (s *source) scan(body io.Reader, isWanted func(line) bool, found func(line)) error {
	// The kubelet rounds the start time down to a whole second, so it may send earlier lines.
	start := s.since
	for lines := bufio.NewReader(body); ; {
		raw, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		l, ok := parseLine(s.origin, raw)
		if !ok || l.time.Before(start) {
			continue
		}
		if isWanted(l) {
			l.time = l.time.UTC() // Use one location, so that equal times are equal map keys.
			if _, isRepeat := s.seen[l]; !isRepeat {
				s.seen[l] = struct{}{}
				found(l)
			}
		}
		if next := l.time.Add(-overlap).Truncate(time.Second); next.After(s.since) {
			s.since = next
			maps.DeleteFunc(s.seen, func(old line, _ struct{}) bool { return old.time.Before(next) })
		}
	}
}

package executor

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/agent/executor/ledger"
	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
)

const (
	// fetchPatience is how long a fetcher may fail to get the code, as while the storage service restarts. Fission waits as long.
	fetchPatience = 17 * time.Second
	// runtimeFailed starts the fetcher's error if it had the code, and the runtime did not load it.
	runtimeFailed = "error specializing function pod"
)

var (
	errPodGone    = errors.New("the pod has been deleted or changed")
	patchOptions  = metav1.PatchOptions{FieldManager: names.Product}
	fetcherClient = &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
)

// specialization is a cold start: the loading of a function into one of its pool's pods.
type specialization struct {
	*term
	recipe recipe
	pod    *corev1.Pod
	cancel context.CancelCauseFunc
}

func (n *tenant) isSpecializing(pod types.UID) bool {
	for s := range n.specializing {
		if s.pod.UID == pod {
			return true
		}
	}
	return false
}

// specialize starts a cold start in the trace of the call that waits for it. It goes on if that call leaves, because
// the pod cannot return to its pool, and a function that loads slowly would otherwise never be warm.
func (f *function) specialize(pod *corev1.Pod, call ledger.Call) {
	ctx := propagation.TraceContext{}.Extract(f.ctx, propagation.MapCarrier{"traceparent": call.Traceparent})
	ctx, span := report.Tracer().Start(ctx, "cold start", trace.WithTimestamp(call.Since), trace.WithAttributes(
		report.NamespaceAttribute(f.namespace), attribute.String("function-name", f.id.Name), attribute.String("pod", pod.Name)))
	_, waited := report.Tracer().Start(ctx, "wait for pool pod", trace.WithTimestamp(call.Since))
	waited.End()

	s := &specialization{term: f.term, recipe: f.recipe, pod: pod}
	ctx, s.cancel = context.WithCancelCause(ctx)
	f.specializing[s] = struct{}{}
	f.ledger.Starting++
	if !s.recipe.isShared() {
		f.taken[pod.UID] = pod.ResourceVersion
	}
	go func() {
		defer s.cancel(nil)
		isClaimed, err := s.run(ctx)
		f.recording.Add(1)
		defer func() {
			f.recording.Add(-1)
			f.recorded.Broadcast()
		}()
		f.resume(func() { f.conclude(ctx, s, isClaimed, err) })
		report.End(span, err)
		if isClaimed && err == nil {
			s.record(context.WithoutCancel(ctx))
		}
	}()
}

func (f *function) conclude(ctx context.Context, s *specialization, isClaimed bool, err error) {
	delete(f.specializing, s)
	f.ledger.Starting--
	f.refill(s.recipe.environment)
	f.podWork.Add(f.namespace) // Other functions may wait for their turn.
	if err == nil {
		f.addPod(s)
		return
	}
	if isClaimed {
		f.deletions.Add(deletionOf(s.pod))
	} else if !errors.Is(err, errPodGone) {
		delete(f.taken, s.pod.UID)
	}
	if !errors.Is(err, errPodGone) && f.ctx.Err() == nil && s.recipe.inputs == f.recipe.inputs {
		f.fail(ctx, err)
	}
}

func (f *function) addPod(s *specialization) {
	id := s.pod.UID
	p := &specializedPod{name: s.pod.Name, uid: id, inputs: s.recipe.inputs, container: runtimeOf(s.pod).ContainerID, since: time.Now(), isShared: s.recipe.isShared()}
	if p.isShared {
		id += types.UID("/" + rand.Text()) // The pod may still have calls to the function's last code.
	}
	f.pods[id] = p
	f.ledger.AddPod(id, addressOf(s.pod, fission.RuntimePort), false, time.Now())
	f.metrics.coldStarts.WithLabelValues(f.namespace, f.namespace, f.id.Name).Inc()
	f.clearFailure("Function %s has started a pod.")
	f.recover()
	f.refreshPods(nil)
}

func (s *specialization) run(ctx context.Context) (isClaimed bool, err error) {
	timeout := s.recipe.function.Spec.SpecializationTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, report.Problemf(reasons.FunctionNotLoaded, "it was not loaded within its specialization timeout of %s", timeout))
	defer cancel()
	if !s.recipe.isShared() {
		if err := report.Step(ctx, "claim pod", s.claim); err != nil {
			return false, err
		}
		isClaimed = true
	}
	if err = report.Step(ctx, "load function", s.load); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return isClaimed, err
}

// claim takes the pod out of its pool before it gets any code. The resourceVersion keeps two claims from both succeeding.
func (s *specialization) claim(ctx context.Context) error {
	err := s.patch(ctx, metav1.ObjectMeta{
		ResourceVersion: s.pod.ResourceVersion,
		Labels:          labels.Merge(template.FunctionLabels(s.recipe.function), labels.Set{fission.PooledLabel: "false"}),
		Annotations:     labels.Set{fission.InstanceAnnotation: template.Instance},
	})
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), errors.Is(context.Cause(ctx), errPodGone):
		return errPodGone
	case err != nil:
		return fmt.Errorf("a pod of its pool cannot be claimed: %w", err)
	default:
		return nil
	}
}

// record is written after the first call has its slot, and is the last write to the pod.
func (s *specialization) record(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err := backoff.Retry(func() error {
		err := s.patch(ctx, metav1.ObjectMeta{UID: s.pod.UID, Annotations: labels.Set{template.InputsAnnotation: s.recipe.inputs, containerAnnotation: runtimeOf(s.pod).ContainerID}})
		if err != nil && (apierrors.IsNotFound(err) || s.ctx.Err() != nil) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(backoff.NewExponentialBackOff(), ctx))
	if err != nil && !apierrors.IsNotFound(err) {
		slog.WarnContext(ctx, "cannot record what a pod has loaded, so the next leader replaces it", "namespace", s.pod.Namespace, "pod", s.pod.Name, "error", err)
	}
}

func (s *specialization) patch(ctx context.Context, meta metav1.ObjectMeta) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: meta})
	if err != nil {
		return err
	}
	return s.Client.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(s.pod.Namespace).Resource("pods").Name(s.pod.Name).
		VersionedParams(&patchOptions, metav1.ParameterCodec).Body(patch).Do(ctx).Error()
}

// load tries again only while the runtime has not seen the code, since loading it may have had effects.
func (s *specialization) load(ctx context.Context) error {
	body, err := json.Marshal(template.Specialize(s.recipe.function, s.recipe.environment, s.recipe.inputs))
	if err != nil {
		return err
	}
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(2*time.Second), backoff.WithMaxElapsedTime(fetchPatience))
	return backoff.Retry(func() error {
		switch failure, err := s.askFetcher(ctx, body); {
		case err != nil:
			return backoff.Permanent(fmt.Errorf("the fetcher in a pod of its pool cannot be reached on port %d, as when a NetworkPolicy blocks it: %w", fission.FetcherPort, err))
		case strings.Contains(failure, runtimeFailed):
			return backoff.Permanent(report.Problemf(reasons.FunctionNotLoaded, "%s", failure))
		case failure != "":
			return report.Problemf(reasons.FetchFailed, "%s", failure)
		default:
			return nil
		}
	}, backoff.WithContext(pauses, ctx))
}

// askFetcher returns the fetcher's own error as text.
func (s *specialization) askFetcher(ctx context.Context, body []byte) (failure string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addressOf(s.pod, fission.FetcherPort)+"/specialize", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	response, err := fetcherClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return "", nil
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxQuoted))
	return cmp.Or(quote(string(text)), response.Status), nil
}

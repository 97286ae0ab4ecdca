package smoke

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/cli/install"
)

const requestTimeout = 30 * time.Second

// test is one run of the five steps.
type test struct {
	options
	config *rest.Config
	core   clientcorev1.CoreV1Interface

	fissionNamespace string
	selector         labels.Set
	secret           *corev1.Secret
	before           podStates
	// created is set once this run has created the namespace. cleanUp never deletes any other namespace.
	created *corev1.Namespace
}

// prepare reads what the steps need, and changes nothing.
func prepare(ctx context.Context, config *rest.Config, o options) (*test, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	configMap, err := install.Find(ctx, client, "")
	if err != nil {
		return nil, install.Explain(err)
	}
	t := &test{options: o, config: config, core: client.CoreV1(), fissionNamespace: configMap.Namespace, selector: install.Selector(configMap)}
	if o.pullSecret != "" {
		namespace, name, qualified := strings.Cut(o.pullSecret, "/")
		if !qualified {
			namespace, name = t.fissionNamespace, o.pullSecret
		}
		if t.secret, err = t.core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{}); err != nil {
			return nil, fmt.Errorf("reading --pull-secret from namespace %s: %w", namespace, err)
		}
	}
	if t.before, err = t.fissionPods(ctx); err == nil && len(t.before) == 0 {
		err = fmt.Errorf("namespace %s has no Fission pods: install Fission in the same namespace as nswatcher", t.fissionNamespace)
	}
	return t, err
}

func (t *test) steps() []step {
	return []step{
		{"create namespace " + t.namespace, t.createNamespace},
		{"label it " + t.selector.String(), t.label},
		{"Fission picks it up with no restart", t.awaitReady},
		{"create an Environment, a Function and an HTTPTrigger", t.createObjects},
		{"call the function through the router's Service", t.call},
	}
}

func (t *test) createNamespace(ctx context.Context) (string, error) {
	created, err := t.core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.namespace}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return "", fmt.Errorf("%w: smoke deletes its namespace, so name a new one or leave --namespace out", err)
	}
	if err == nil {
		t.created = created
	}
	return "", err
}

func (t *test) label(ctx context.Context) (string, error) {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: t.selector}})
	if err == nil {
		_, err = t.core.Namespaces().Patch(ctx, t.namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return "", err
}

func (t *test) awaitReady(ctx context.Context) (string, error) {
	err := retry(ctx, func() error {
		namespace, err := t.core.Namespaces().Get(ctx, t.namespace, metav1.GetOptions{})
		if err != nil || condition.IsTrue(namespace, condition.Ready) {
			return err
		}
		if blocker, blocked := condition.Blocker(namespace.Status.Conditions); blocked {
			return fmt.Errorf("%s is %s (%s): %s", blocker.Type, blocker.Status, blocker.Reason, blocker.Message)
		}
		return fmt.Errorf("no sidecar has reported %s; run 'nswatcher check' to see why", condition.Ready)
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s=True; Fission's %d pods have the same UIDs and restart counts", condition.Ready, len(t.before)), t.requireNoRestart(ctx)
}

// podStates maps the name of each Fission pod to the fields that change when it restarts.
type podStates map[string]podState

type podState struct {
	uid      types.UID
	restarts int32
}

func (t *test) fissionPods(ctx context.Context) (podStates, error) {
	pods, err := t.core.Pods(t.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: "svc"})
	if err != nil {
		return nil, fmt.Errorf("listing Fission's pods: %w", err)
	}
	states := podStates{}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		state := podState{uid: pod.UID}
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			state.restarts += container.RestartCount
		}
		states[pod.Name] = state
	}
	return states, nil
}

// restarted lists the pods that have restarted or disappeared. An additional pod, such as one from an autoscaler, does not count.
func (before podStates) restarted(after podStates) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return before[name] == after[name] })
}

func (t *test) requireNoRestart(ctx context.Context) error {
	after, err := t.fissionPods(ctx)
	if restarted := t.before.restarted(after); err == nil && len(restarted) > 0 {
		return fmt.Errorf("these Fission pods were restarted or replaced during the test: %s; if Fission was rolling out, try again when it is done", strings.Join(restarted, ", "))
	}
	return err
}

// cleanUp deletes the namespace unless --keep is set. It also works after an interrupt has cancelled ctx.
func (t *test) cleanUp(ctx context.Context, out io.Writer) error {
	if t.created == nil {
		return nil
	}
	if t.keep {
		_, _ = fmt.Fprintf(out, "Kept namespace %s; remove it with: kubectl delete namespace %[1]s\n", t.namespace)
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	err := t.core.Namespaces().Delete(ctx, t.namespace, *metav1.NewPreconditionDeleteOptions(string(t.created.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("namespace %s is left behind: %w", t.namespace, err)
	}
	return nil
}

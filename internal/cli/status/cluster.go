package status

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nswatcher/internal/cli/install"
	"nswatcher/internal/cli/kubeflags"
	"nswatcher/internal/fission"
	"nswatcher/internal/settings"
)

// detailsTimeout keeps one stuck sidecar from holding up the table.
const detailsTimeout = 10 * time.Second

// cluster reads what the table shows.
type cluster struct {
	client   kubernetes.Interface
	metadata metadata.Interface
	config   *rest.Config
	selector labels.Set
	// fissionNamespace is empty if the user lacks the permission to find it.
	fissionNamespace string

	notices io.Writer
	noticed sync.Map
}

func connect(ctx context.Context, flags *kubeflags.Flags, notices io.Writer) (*cluster, error) {
	config, err := flags.Config()
	if err != nil {
		return nil, err
	}
	c := &cluster{config: config, notices: notices, selector: settings.Default().Labels()}
	if c.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("creating the Kubernetes client: %w", err)
	}
	if c.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("creating the metadata client: %w", err)
	}
	return c, c.findInstall(ctx, flags.Namespace())
}

func (c *cluster) findInstall(ctx context.Context, hint string) error {
	configMap, err := install.Find(ctx, c.client, hint)
	if apierrors.IsForbidden(err) {
		return nil // A developer sees only what their own namespace holds.
	}
	if err != nil {
		return install.Explain(err)
	}
	c.fissionNamespace, c.selector = configMap.Namespace, install.Selector(configMap)
	return nil
}

// notice prints each distinct message only once, so that a watch does not repeat it.
func (c *cluster) notice(text string) {
	if _, said := c.noticed.LoadOrStore(text, true); !said {
		_, _ = fmt.Fprintln(c.notices, printable(text))
	}
}

// namespaces gets named namespaces one by one, because a developer may not list them. It omits those that do not exist.
func (c *cluster) namespaces(ctx context.Context, only []string) ([]*corev1.Namespace, error) {
	if len(only) == 0 {
		return c.listNamespaces(ctx)
	}
	var namespaces []*corev1.Namespace
	for _, name := range only {
		namespace, err := c.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsForbidden(err) {
			if all, err := c.listNamespaces(ctx); err == nil {
				return all, nil
			}
		}
		if err == nil {
			namespaces = append(namespaces, namespace)
		} else if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("reading namespace %s: %w", name, err)
		}
	}
	return namespaces, nil
}

func (c *cluster) listNamespaces(ctx context.Context) ([]*corev1.Namespace, error) {
	list, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w; to see a namespace of your own, run: nswatcher status NAME", err)
	}
	if err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	namespaces := make([]*corev1.Namespace, len(list.Items))
	for i := range list.Items {
		namespaces[i] = &list.Items[i]
	}
	return namespaces, nil
}

// rows returns the rows sorted by name. If only is empty, it includes all managed namespaces.
func (c *cluster) rows(namespaces []*corev1.Namespace, only []string, more details) []row {
	var rows []row
	for _, namespace := range namespaces {
		if isListed(namespace, c.selector) && (len(only) == 0 || slices.Contains(only, namespace.Name)) {
			rows = append(rows, rowOf(namespace, more))
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.Name, b.Name) })
	return rows
}

func (c *cluster) details(ctx context.Context, only []string) details {
	bounded, cancel := context.WithTimeout(ctx, detailsTimeout)
	defer cancel()
	var more details
	var err error
	if more.triggers, err = c.countTriggers(bounded, only); err != nil && ctx.Err() == nil {
		c.notice("Triggers are unknown: " + err.Error())
	}
	if more.functions, err = c.readFunctions(bounded, only); err != nil && ctx.Err() == nil {
		c.notice("Functions are unknown: " + err.Error())
	}
	if c.fissionNamespace == "" {
		return more
	}
	if reports, err := c.askSidecars(bounded); err == nil {
		more.shards, more.calls, more.capacity = shardsOf(reports), callsOf(reports), capacityOf(reports)
		more.callsSince = lastRouterStart(reports)
	} else if ctx.Err() == nil {
		c.notice("Shards are unknown, and so are calls and memory: " + err.Error())
	}
	return more
}

func (c *cluster) countTriggers(ctx context.Context, only []string) (map[string]int, error) {
	if len(only) == 0 {
		only = []string{metav1.NamespaceAll}
	}
	counts := map[string]int{}
	for _, namespace := range only {
		triggers, err := fission.HTTPTriggers.List(ctx, c.config, namespace)
		if err != nil {
			return nil, err
		}
		for _, trigger := range triggers {
			counts[trigger.Namespace]++
		}
	}
	return counts, nil
}

package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/shard"
	"nswatcher/internal/fission"
	"nswatcher/internal/kubeflags"
	"nswatcher/internal/names"
	"nswatcher/internal/settings"
)

// detailsTimeout keeps one stuck sidecar from holding up the table.
const detailsTimeout = 10 * time.Second

// cluster reads what the table shows.
type cluster struct {
	client   kubernetes.Interface
	triggers rest.Interface
	selector labels.Set
	// fissionNamespace is empty if the user may not find it.
	fissionNamespace string

	notices io.Writer
	noticed sync.Map
}

func connect(ctx context.Context, flags *kubeflags.Flags, notices io.Writer) (*cluster, error) {
	config, err := flags.Config()
	if err != nil {
		return nil, err
	}
	c := &cluster{notices: notices, selector: settings.Default().Labels()}
	if c.client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, fmt.Errorf("making the Kubernetes client: %w", err)
	}
	if c.triggers, err = fission.HTTPTriggers.Client(config); err != nil {
		return nil, err
	}
	return c, c.findInstall(ctx, flags.Namespace())
}

// findInstall tries the given namespace first, for a user who may not list ConfigMaps everywhere.
func (c *cluster) findInstall(ctx context.Context, hint string) error {
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + names.Product, FieldSelector: "metadata.name=" + names.Product}
	found, err := c.client.CoreV1().ConfigMaps(hint).List(ctx, ours)
	if hint != "" && (err != nil || len(found.Items) == 0) {
		found, err = c.client.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, ours)
	}
	switch {
	case apierrors.IsForbidden(err):
		c.notice("You may not read nswatcher's settings, so shards are unknown and the label is taken to be " + c.selector.String() + ".")
		return nil
	case err != nil:
		return fmt.Errorf("looking for nswatcher in the cluster: %w", err)
	case len(found.Items) == 0:
		return errors.New("nswatcher is not installed in this cluster: install its Helm chart, or choose another --context")
	case len(found.Items) > 1:
		return fmt.Errorf("both %s and %s have a ConfigMap %s: name Fission's namespace with -n", found.Items[0].Namespace, found.Items[1].Namespace, names.Product)
	}
	c.fissionNamespace = found.Items[0].Namespace
	// Only the selector is read, so that this command works with a chart of another version.
	var installed struct {
		Selector string `json:"selector"`
	}
	if err := json.Unmarshal([]byte(found.Items[0].Data[settings.ConfigMapKey]), &installed); err != nil {
		return fmt.Errorf("reading ConfigMap %s/%s: %w", c.fissionNamespace, names.Product, err)
	}
	if set := (settings.Settings{Selector: installed.Selector}).Labels(); len(set) > 0 {
		c.selector = set
	}
	return nil
}

// notice says a thing once, however long a watch lasts.
func (c *cluster) notice(text string) {
	if _, said := c.noticed.LoadOrStore(text, true); !said {
		_, _ = fmt.Fprintln(c.notices, printable(text))
	}
}

func (c *cluster) namespaces(ctx context.Context) ([]*corev1.Namespace, error) {
	list, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	namespaces := make([]*corev1.Namespace, len(list.Items))
	for i := range list.Items {
		namespaces[i] = &list.Items[i]
	}
	return namespaces, nil
}

// rows are in order of name. An empty "only" means all.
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

func (c *cluster) details(ctx context.Context) details {
	bounded, cancel := context.WithTimeout(ctx, detailsTimeout)
	defer cancel()
	triggers, err := c.countTriggers(bounded)
	if err != nil && ctx.Err() == nil {
		c.notice("Triggers are unknown: " + err.Error())
	}
	shards, err := c.listShards(bounded)
	if err != nil && ctx.Err() == nil {
		c.notice("Shards are unknown: " + err.Error())
	}
	return details{triggers: triggers, shards: shards}
}

func (c *cluster) countTriggers(ctx context.Context) (map[string]int, error) {
	var list fission.List[fission.HTTPTriggerSpec]
	if err := c.triggers.Get().Resource(fission.HTTPTriggers.Resource).Do(ctx).Into(&list); err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for i := range list.Items {
		counts[list.Items[i].Namespace]++
	}
	return counts, nil
}

func (c *cluster) listShards(ctx context.Context) (map[string][]shardRow, error) {
	if c.fissionNamespace == "" {
		return nil, nil //nolint:nilnil // findInstall has said why they are unknown.
	}
	pods, err := c.client.CoreV1().Pods(c.fissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: fission.SvcLabel})
	if err != nil {
		return nil, err
	}
	running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !runsShards(&pod) })
	answers := make([][]shard.Info, len(running))
	var asking errgroup.Group
	for i := range running {
		asking.Go(func() (err error) {
			answers[i], err = c.askSidecar(ctx, running[i].Name)
			return err
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	shards := map[string][]shardRow{}
	for i, infos := range answers {
		for _, info := range infos {
			shards[info.Namespace] = append(shards[info.Namespace], shardRow{Component: info.Component, Pod: running[i].Name, State: info.State})
		}
	}
	return shards, nil
}

// runsShards is false while a sidecar is down, since its shards die with it.
func runsShards(pod *corev1.Pod) bool {
	component, _ := fission.ComponentOf(pod.Labels)
	return component.Sharded && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == names.Product && s.Started != nil && *s.Started
	})
}

func (c *cluster) askSidecar(ctx context.Context, pod string) ([]shard.Info, error) {
	body, err := c.client.CoreV1().Pods(c.fissionNamespace).ProxyGet("http", pod, strconv.Itoa(names.AdminPort), names.ShardsPath, nil).DoRaw(ctx)
	var infos []shard.Info
	if err == nil {
		err = json.Unmarshal(body, &infos)
	}
	if err != nil {
		return nil, fmt.Errorf("asking pod %s through pods/proxy: %w", pod, err)
	}
	return infos, nil
}

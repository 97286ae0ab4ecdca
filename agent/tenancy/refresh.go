package tenancy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/queue"
)

// inputsAnnotation on a function's pod or Deployment has the inputs that it was first seen with, as JSON.
const inputsAnnotation = names.AnnotationPrefix + "inputs"

// inputs maps "Secret/NAME" and "ConfigMap/NAME" to a resourceVersion.
type inputs map[string]string

type inputNames struct {
	Secrets    []fission.Reference `json:"secrets"`
	ConfigMaps []fission.Reference `json:"configmaps"`
}

type workload = metav1.PartialObjectMetadata

var (
	podResource        = corev1.SchemeGroupVersion.WithResource("pods")
	deploymentResource = appsv1.SchemeGroupVersion.WithResource("deployments")
)

// Refresher replaces the pods of a managed namespace's functions when their Secrets, ConfigMaps or Environment change.
type Refresher struct {
	Config     *rest.Config
	Namespaces *lifecycle.Namespaces
	Lease      *lease.Lease
	Reporter   report.Reporter

	client              metadata.Interface
	functions           *mirror.Mirror[*fission.Object[inputNames]]
	pods, deployments   *mirror.Mirror[*workload]
	secrets, configMaps *mirror.PerNamespace
}

// Start registers the Refresher's watches and its workers.
func (r *Refresher) Start(tasks *sidecar.Tasks) (err error) {
	if r.client, err = metadata.NewForConfig(r.Config); err != nil {
		return fmt.Errorf("making the metadata client: %w", err)
	}
	if r.functions, err = fission.Kind[inputNames](fission.Functions).Mirror(r.Config); err != nil {
		return err
	}
	work := queue.New("refresh")
	r.pods = mirror.Metadata(r.client, podResource, "", fission.ExecutorTypeLabel+"="+fission.PoolExecutor, nil)
	r.deployments = mirror.Metadata(r.client, deploymentResource, "", fission.FunctionUIDLabel, nil)
	r.secrets = &mirror.PerNamespace{Client: r.client, Resource: corev1.SchemeGroupVersion.WithResource("secrets"), Changed: work.Add}
	r.configMaps = &mirror.PerNamespace{Client: r.client, Resource: corev1.SchemeGroupVersion.WithResource("configmaps"), Changed: work.Add}
	r.Namespaces.OnChange(work.Add)
	r.functions.OnNamespaceChange(work.Add)
	r.pods.OnNamespaceChange(work.Add)
	r.deployments.OnNamespaceChange(work.Add)
	tasks.WatchInBackground(r.functions, r.pods, r.deployments)
	tasks.Go(func(ctx context.Context) error {
		mirror.AwaitSync(ctx, r.functions, r.pods, r.deployments)
		work.Run(ctx, 4, r.reconcile)
		return nil
	})
	return nil
}

func (r *Refresher) reconcile(ctx context.Context, item queue.Item) error {
	namespace, phase := r.Namespaces.Get(item.Name)
	current := map[string]inputs{}
	var usesSecrets, usesConfigMaps bool
	isActive := phase == lifecycle.Managed && r.Lease.IsLeader()
	for _, function := range r.functions.In(item.Name) {
		if isActive {
			current[string(function.UID)] = r.inputsOf(function)
			usesSecrets, usesConfigMaps = usesSecrets || len(function.Spec.Secrets) > 0, usesConfigMaps || len(function.Spec.ConfigMaps) > 0
		}
	}
	if !usesSecrets {
		r.secrets.Stop(item.Name)
	}
	if !usesConfigMaps {
		r.configMaps.Stop(item.Name)
	}
	if !isActive {
		return nil
	}
	var errs []error
	pods := r.pods.In(item.Name)
	for _, pod := range pods {
		if pod.Labels[fission.FunctionUIDLabel] != "" && pod.DeletionTimestamp == nil {
			errs = append(errs, r.refreshPod(ctx, namespace, pod, current[pod.Labels[fission.FunctionUIDLabel]], outlivedItsPool(pod, pods)))
		}
	}
	for _, deployment := range r.deployments.In(item.Name) {
		errs = append(errs, r.refreshDeployment(ctx, namespace, deployment, current[deployment.Labels[fission.FunctionUIDLabel]]))
	}
	return errors.Join(errs...)
}

// inputsOf leaves out the objects that are missing, or not listed yet.
func (r *Refresher) inputsOf(function *fission.Object[inputNames]) inputs {
	found := inputs{}
	add := func(kind string, watch *mirror.PerNamespace, references []fission.Reference) {
		for _, reference := range references {
			if version, _ := watch.Version(function.Namespace, reference.Name); version != "" {
				found[kind+"/"+reference.Name] = version
			}
		}
	}
	add("Secret", r.secrets, function.Spec.Secrets)
	add("ConfigMap", r.configMaps, function.Spec.ConfigMaps)
	return found
}

// compare names an input that has changed since the object was annotated. annotation is empty if it needs no update.
func compare(object *workload, current inputs) (changed, annotation string) {
	recorded := inputs{}
	_ = json.Unmarshal([]byte(object.Annotations[inputsAnnotation]), &recorded) // A new object has none.
	merged := inputs{}
	maps.Copy(merged, recorded)
	maps.Copy(merged, current)
	for name, version := range recorded {
		if merged[name] != version {
			changed = name
		}
	}
	if maps.Equal(merged, recorded) {
		return "", ""
	}
	encoded, _ := json.Marshal(merged) // Strings always encode.
	return changed, string(encoded)
}

// outlivedItsPool is true once every pod in a specialized pod's pool is newer, and from another template.
func outlivedItsPool(specialized *workload, pods []*workload) bool {
	pool := slices.DeleteFunc(slices.Clone(pods), func(pod *workload) bool {
		return pod.DeletionTimestamp != nil || pod.Labels[fission.FunctionUIDLabel] != "" ||
			pod.Labels[fission.EnvironmentUIDLabel] != specialized.Labels[fission.EnvironmentUIDLabel]
	})
	const template = appsv1.DefaultDeploymentUniqueLabelKey
	return len(pool) > 0 && !slices.ContainsFunc(pool, func(pod *workload) bool {
		return pod.Labels[template] == specialized.Labels[template] || pod.CreationTimestamp.Before(&specialized.CreationTimestamp)
	})
}

func (r *Refresher) refreshPod(ctx context.Context, namespace *corev1.Namespace, pod *workload, current inputs, hasOldEnvironment bool) error {
	changed, annotation := compare(pod, current)
	if hasOldEnvironment {
		changed = "Environment/" + pod.Labels[fission.EnvironmentNameLabel]
	}
	pods := r.client.Resource(podResource).Namespace(pod.Namespace)
	var err error
	if changed != "" {
		err = pods.Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	} else if annotation != "" {
		_, err = pods.Patch(ctx, pod.Name, types.MergePatchType, fmt.Appendf(nil, `{%s}`, annotate(annotation)), metav1.PatchOptions{})
	}
	return r.finish(ctx, namespace, pod, changed, err)
}

func (r *Refresher) refreshDeployment(ctx context.Context, namespace *corev1.Namespace, deployment *workload, current inputs) error {
	changed, annotation := compare(deployment, current)
	if annotation == "" {
		return nil
	}
	patch := fmt.Appendf(nil, `{%s}`, annotate(annotation))
	if changed != "" {
		patch = fmt.Appendf(nil, `{%[1]s,"spec":{"template":{%[1]s}}}`, annotate(annotation))
	}
	_, err := r.client.Resource(deploymentResource).Namespace(deployment.Namespace).Patch(ctx, deployment.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return r.finish(ctx, namespace, deployment, changed, err)
}

func annotate(value string) string {
	quoted, _ := json.Marshal(value) // A string always encodes.
	return fmt.Sprintf(`"metadata":{"annotations":{%q:%s}}`, inputsAnnotation, quoted)
}

func (r *Refresher) finish(ctx context.Context, namespace *corev1.Namespace, object *workload, changed string, err error) error {
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Errorf("refreshing %s: %w", object.Name, err)
	case changed != "":
		r.Reporter.Normal(ctx, report.About(namespace), reasons.PodsRefreshed,
			fmt.Sprintf("Replacing the pods of Function %s, because %s has changed.", object.Labels[fission.FunctionNameLabel], changed))
	}
	return nil
}

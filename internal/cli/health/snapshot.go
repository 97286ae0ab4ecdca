// Package health works out the state of each Function from objects in its own namespace, which its developers may read.
// The check and status commands both report it.
package health

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
)

// Clients are what a Snapshot is read with.
type Clients struct {
	Config   *rest.Config
	Client   kubernetes.Interface
	Metadata metadata.Interface
}

// Snapshot holds the objects of one namespace, or of all.
type Snapshot struct {
	clients   Clients
	namespace string

	functions    map[string][]*fission.Function
	environments index[*fission.Environment]
	packages     index[*fission.Object[struct{}]]

	secrets, configMaps index[struct{}]
	workloads           map[owner]*workload
	events              Events
}

// index finds objects by name. It assumes that an object exists if its namespace could not be listed.
type index[T any] struct {
	objects map[fission.Reference]T
	listed  sets.Set[string]
}

func newIndex[T any]() index[T] {
	return index[T]{objects: map[fission.Reference]T{}, listed: sets.New[string]()}
}

func (i index[T]) knows(namespace string) bool {
	return i.listed.HasAny(namespace, metav1.NamespaceAll)
}

func (i index[T]) has(reference fission.Reference) bool {
	_, found := i.objects[reference]
	return found || !i.knows(reference.Namespace)
}

func referenceTo(object metav1.Object) fission.Reference {
	return fission.Reference{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// ReadSpecs reads the Functions, and the Environments and Packages that they name. That is enough for Snapshot.Broken.
func ReadSpecs(ctx context.Context, clients Clients, namespace string) (*Snapshot, error) {
	s := &Snapshot{clients: clients, namespace: namespace, functions: map[string][]*fission.Function{}}
	functions, err := fission.Functions.List(ctx, clients.Config, namespace)
	if err != nil && !apierrors.IsNotFound(err) { // Fission's CRDs may not be installed yet.
		return nil, err
	}
	environmentHomes, packageHomes := sets.New[string](), sets.New[string]()
	for _, function := range functions {
		if function.DeletionTimestamp == nil {
			s.functions[function.Namespace] = append(s.functions[function.Namespace], function)
			environmentHomes.Insert(s.scopeOf(function, function.Spec.Environment))
			packageHomes.Insert(s.scopeOf(function, function.Spec.Package.Reference.Reference))
		}
	}
	if s.environments, err = readIndex(ctx, s, fission.Environments, environmentHomes); err != nil {
		return nil, err
	}
	if s.packages, err = readIndex(ctx, s, fission.PackageNames, packageHomes); err != nil {
		return nil, err
	}
	return s, nil
}

// scopeOf is the namespace to list in order to find the object.
func (s *Snapshot) scopeOf(function *fission.Function, reference fission.Reference) string {
	if s.namespace == metav1.NamespaceAll {
		return metav1.NamespaceAll
	}
	return cmp.Or(reference.Namespace, function.Namespace)
}

func readIndex[Spec any](ctx context.Context, s *Snapshot, kind fission.Kind[Spec], namespaces sets.Set[string]) (index[*fission.Object[Spec]], error) {
	found := newIndex[*fission.Object[Spec]]()
	for namespace := range namespaces {
		objects, err := kind.List(ctx, s.clients.Config, namespace)
		if namespace != s.namespace && apierrors.IsForbidden(err) {
			continue // A developer may not read the other namespace that a Function refers to.
		} else if err != nil {
			return found, err
		}
		found.listed.Insert(namespace)
		for _, object := range objects {
			found.objects[referenceTo(object)] = object
		}
	}
	return found, nil
}

// ReadStates adds the pods, Events and other objects that Snapshot.Functions needs.
func (s *Snapshot) ReadStates(ctx context.Context) (err error) {
	if len(s.functions) == 0 {
		return nil
	}
	if s.secrets, err = s.readNames(ctx, "secrets", func(f *fission.Function) bool { return len(f.Spec.Secrets) > 0 }); err != nil {
		return err
	}
	if s.configMaps, err = s.readNames(ctx, "configmaps", func(f *fission.Function) bool { return len(f.Spec.ConfigMaps) > 0 }); err != nil {
		return err
	}
	if s.events, err = ReadEvents(ctx, s.clients.Client, s.namespace); err != nil {
		return err
	}
	return s.readWorkloads(ctx)
}

// readNames reads only metadata. The role view may not list Secrets, which leaves a missing one to the executor's Warning.
func (s *Snapshot) readNames(ctx context.Context, resource string, isUsedBy func(*fission.Function) bool) (index[struct{}], error) {
	found, isUsed := newIndex[struct{}](), false
	for _, functions := range s.functions {
		isUsed = isUsed || slices.ContainsFunc(functions, isUsedBy)
	}
	if !isUsed {
		return found, nil
	}
	list, err := s.clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(s.namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return found, nil
	} else if err != nil {
		return found, err
	}
	found.listed.Insert(s.namespace)
	for i := range list.Items {
		found.objects[referenceTo(&list.Items[i])] = struct{}{}
	}
	return found, nil
}

// owner is a Function or an Environment. It includes the namespace, because any tenant can put a UID in a label.
type owner struct {
	namespace string
	uid       types.UID
}

func ownerOf(object metav1.Object) owner { return owner{object.GetNamespace(), object.GetUID()} }

// workload is what an executor has made for a Function, or for an Environment's pool.
type workload struct {
	deployment *appsv1.Deployment
	hasService bool
	pods       []*corev1.Pod
}

func (s *Snapshot) readWorkloads(ctx context.Context) error {
	client, options := s.clients.Client, metav1.ListOptions{LabelSelector: fission.FunctionSelector}
	deployments, deploymentsErr := client.AppsV1().Deployments(s.namespace).List(ctx, options)
	services, servicesErr := client.CoreV1().Services(s.namespace).List(ctx, options)
	pods, podsErr := client.CoreV1().Pods(s.namespace).List(ctx, options)
	if err := cmp.Or(deploymentsErr, servicesErr, podsErr); err != nil {
		return err
	}
	s.workloads = map[owner]*workload{}
	of := func(meta metav1.ObjectMeta) *workload {
		key := owner{meta.Namespace, types.UID(cmp.Or(meta.Labels[fission.FunctionUIDLabel], meta.Labels[fission.EnvironmentUIDLabel]))}
		s.workloads[key] = cmp.Or(s.workloads[key], &workload{})
		return s.workloads[key]
	}
	for i, deployment := range deployments.Items {
		of(deployment.ObjectMeta).deployment = &deployments.Items[i]
	}
	for _, service := range services.Items {
		of(service.ObjectMeta).hasService = true
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.DeletionTimestamp == nil && !fission.HasEnded(pod) {
			w := of(pod.ObjectMeta)
			w.pods = append(w.pods, pod)
		}
	}
	return nil
}

func (s *Snapshot) workloadOf(object metav1.Object) *workload {
	return cmp.Or(s.workloads[ownerOf(object)], &workload{})
}

package template

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// nswatcher's annotations on the objects that it makes. Clusters store their values, and pods are replaced when one
// changes, so a later release must compute the same digests from the same objects.
const (
	// EnvironmentAnnotation on a pool's pod has the EnvironmentDigest that it was made from.
	EnvironmentAnnotation = names.AnnotationPrefix + "environment"
	// InputsAnnotation on a function's pod has a digest of the code, Secrets and ConfigMaps that it runs with.
	InputsAnnotation = names.InputsAnnotation
	// SpecAnnotation has a digest of the spec that was asked for, without what the API server has filled in.
	SpecAnnotation = names.AnnotationPrefix + "spec"
)

// Instance is the value of fission.InstanceAnnotation. Fission's executor deletes such objects when it takes a namespace over.
const Instance = names.Product

// Digest returns a short hash of a value's JSON form.
func Digest[T any](value T) string {
	encoded, _ := json.Marshal(value) // Kubernetes' types and ours always encode.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}

// EnvironmentDigest covers what a running function can notice of its Environment, so not the pool's size or the builder.
func EnvironmentDigest(environment *fission.Environment) string {
	spec := environment.Spec
	spec.PoolSize, spec.Builder.Image = 0, ""
	return Digest([]string{string(environment.UID), Digest(spec)})
}

// nameOf is as Fission names a function's objects. width is how much of the name and the namespace is kept if they are long.
func nameOf(executorType string, owner metav1.Object, width int) string {
	name, namespace, uid := owner.GetName(), owner.GetNamespace(), string(owner.GetUID())
	if len(name)+len(namespace) > 2*width {
		name, namespace = name[:min(len(name), width)], namespace[:min(len(namespace), width)]
	}
	return strings.ToLower(strings.Join([]string{executorType, name, namespace, uid[max(0, len(uid)-17):]}, "-"))
}

func environmentLabels(environment *fission.Environment) labels.Set {
	return labels.Set{
		fission.EnvironmentNameLabel: environment.Name, fission.EnvironmentNamespaceLabel: environment.Namespace, fission.EnvironmentUIDLabel: string(environment.UID),
	}
}

// FunctionLabels are those by which Fission's CLI and log shipper find a function's pods.
func FunctionLabels(function *fission.Function) labels.Set {
	return labels.Set{fission.FunctionNameLabel: function.Name, fission.FunctionNamespaceLabel: function.Namespace, fission.FunctionUIDLabel: string(function.UID)}
}

// inherited merges users' labels or annotations. It leaves out the keys from which the executor learns what an object is.
func inherited(sets ...map[string]string) labels.Set {
	merged := labels.Set{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	for _, key := range []string{fission.FunctionUIDLabel, fission.PooledLabel, EnvironmentAnnotation, InputsAnnotation, SpecAnnotation, fission.InstanceAnnotation} {
		delete(merged, key)
	}
	return merged
}

func (s Settings) metadata(kind string, owner metav1.Object, name string, objectLabels, annotations labels.Set) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Name: name, Namespace: owner.GetNamespace(), Labels: objectLabels, Annotations: labels.Merge(annotations, labels.Set{fission.InstanceAnnotation: Instance}),
	}
	if s.ownerReferences {
		meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, fission.GroupVersion.WithKind(kind))}
	}
	return meta
}

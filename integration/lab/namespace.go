package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
)

// StaticNamespace is on Fission's own list, as "default" is.
const StaticNamespace = "static"

// The conditions that nswatcher keeps on a Namespace.
const (
	Provisioned = "FissionProvisioned"
	Routed      = "FissionRouted"
	Ready       = "FissionReady"
)

// Namespace is one test's handle on a namespace. Its methods fail that test; For gives a subtest its own handle.
type Namespace struct {
	Name string

	t testing.TB
	*owner
}

// owner is what the handles on a namespace share.
type owner struct {
	// id is the value of ownedLabel on the Fission objects made through the handles.
	id           string
	mutex        sync.Mutex
	environments map[int]string
}

var notNameCharacters = regexp.MustCompile(`[^a-z0-9]+`)

// UniqueName is a DNS label that starts with the test's name.
func UniqueName(t testing.TB) string {
	name := notNameCharacters.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return strings.Trim(name[:min(len(name), 18)], "-") + "-" + rand.String(5)
}

// NewNamespace creates an unlabelled namespace, which is deleted when the test ends.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	return CreateNamespace(t, UniqueName(t), nil)
}

// Managed creates a namespace with the label on it, and waits until it is ready.
func Managed(t testing.TB) *Namespace {
	t.Helper()
	ns := CreateNamespace(t, UniqueName(t), map[string]string{ManagedLabel: "true"})
	ns.WaitReady()
	return ns
}

// CreateNamespace is NewNamespace with a given name and labels.
func CreateNamespace(t testing.TB, name string, labels map[string]string) *Namespace {
	t.Helper()
	ensureInstalled(t)
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{ownedLabel: "true"}}}
	maps.Copy(object.Labels, labels)
	_, err := Kube.CoreV1().Namespaces().Create(background, object, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, deleteNamespace(name)) })
	return newHandle(t, name)
}

// Static is a handle on the namespace "static", which tests share: leave names to the harness, or make them unique.
func Static(t testing.TB) *Namespace {
	t.Helper()
	return Existing(t, StaticNamespace)
}

// Existing is a handle on a namespace that outlives the test. The Fission objects made through it do not.
func Existing(t testing.TB, name string) *Namespace {
	t.Helper()
	ensureInstalled(t)
	id := rand.String(8)
	t.Cleanup(func() { assert.NoError(t, deleteFissionObjects(name, ownedLabel+"="+id)) })
	ns := newHandle(t, name)
	ns.id = id
	return ns
}

// Abandoned is a handle that cleans nothing up, for so many namespaces that emptying the cluster is quicker. It follows Dirty.
func Abandoned(t testing.TB, name string) *Namespace {
	return &Namespace{Name: name, t: t, owner: &owner{id: "true", environments: map[int]string{}}}
}

func newHandle(t testing.TB, name string) *Namespace {
	ns := &Namespace{Name: name, t: t, owner: &owner{id: "true", environments: map[int]string{}}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(describeNamespace(name))
		}
	})
	return ns
}

// For returns a handle that fails the given subtest.
func (n *Namespace) For(t testing.TB) *Namespace { return &Namespace{n.Name, t, n.owner} }

// Get reads the Namespace.
func (n *Namespace) Get() *corev1.Namespace {
	n.t.Helper()
	object, err := Kube.CoreV1().Namespaces().Get(background, n.Name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return object
}

// Label opts the namespace in.
func (n *Namespace) Label() { n.t.Helper(); n.SetLabel(ManagedLabel, "true") }

// Unlabel opts the namespace out.
func (n *Namespace) Unlabel() { n.t.Helper(); n.patch("labels", ManagedLabel, nil) }

// SetLabel sets any label.
func (n *Namespace) SetLabel(key, value string) { n.t.Helper(); n.patch("labels", key, &value) }

// Annotate sets an annotation.
func (n *Namespace) Annotate(key, value string) { n.t.Helper(); n.patch("annotations", key, &value) }

func (n *Namespace) patch(field, key string, value *string) {
	n.t.Helper()
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {field: {key: value}}})
	require.NoError(n.t, err)
	_, err = Kube.CoreV1().Namespaces().Patch(background, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(n.t, err)
}

// Delete deletes the namespace and waits until it is gone.
func (n *Namespace) Delete() {
	n.t.Helper()
	require.NoError(n.t, deleteNamespace(n.Name))
	Eventually(n.t, "namespace "+n.Name+" to go", func() error {
		object, err := Kube.CoreV1().Namespaces().Get(background, n.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("it has the conditions %v", object.Status.Conditions))
	})
}

func deleteNamespace(name string) error {
	if err := Kube.CoreV1().Namespaces().Delete(background, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// Condition returns a condition, or the zero value if the namespace lacks it.
func (n *Namespace) Condition(kind string) corev1.NamespaceCondition {
	n.t.Helper()
	return conditionOf(n.Get(), kind)
}

func conditionOf(object *corev1.Namespace, kind string) corev1.NamespaceCondition {
	for _, condition := range object.Status.Conditions {
		if string(condition.Type) == kind {
			return condition
		}
	}
	return corev1.NamespaceCondition{}
}

// WaitReady waits for FissionReady=True.
func (n *Namespace) WaitReady() { n.t.Helper(); n.WaitCondition(Ready, corev1.ConditionTrue, "") }

// WaitCondition waits for a status ("" for absent) and a reason ("" for any).
func (n *Namespace) WaitCondition(kind string, status corev1.ConditionStatus, reason string) corev1.NamespaceCondition {
	n.t.Helper()
	var found corev1.NamespaceCondition
	Eventually(n.t, fmt.Sprintf("%s=%s %s on %s", kind, status, reason, n.Name), func() error {
		object, err := Kube.CoreV1().Namespaces().Get(background, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if found = conditionOf(object, kind); found.Status != status || reason != "" && found.Reason != reason {
			return fmt.Errorf("it is %q, reason %q: %s", found.Status, found.Reason, found.Message)
		}
		return nil
	})
	return found
}

// Events lists the namespace's Events with a reason, or all of them for "".
func (n *Namespace) Events(reason string) []corev1.Event {
	n.t.Helper()
	var options metav1.ListOptions
	if reason != "" {
		options.FieldSelector = "reason=" + reason
	}
	events, err := Kube.CoreV1().Events(n.Name).List(background, options)
	require.NoError(n.t, err)
	return events.Items
}

// WaitEvent waits for an Event with the reason ("" for any) whose message, or whose object's name, holds the text.
func (n *Namespace) WaitEvent(reason, text string) corev1.Event {
	n.t.Helper()
	var found corev1.Event
	Eventually(n.t, fmt.Sprintf("an Event %s about %q in %s", reason, text, n.Name), func() error {
		for _, found = range n.Events(reason) {
			if strings.Contains(found.Message, text) || found.InvolvedObject.Name == text {
				return nil
			}
		}
		return errors.New("there is none")
	})
	return found
}

// removeLeftovers deletes, once in a process, what a killed run left behind.
var removeLeftovers = sync.OnceValue(func() error {
	namespaces, err := Kube.CoreV1().Namespaces().List(background, metav1.ListOptions{LabelSelector: ownedLabel})
	if err != nil {
		return err
	}
	for _, namespace := range namespaces.Items {
		if namespace.DeletionTimestamp == nil {
			err = errors.Join(err, deleteNamespace(namespace.Name))
		}
	}
	return errors.Join(err, deleteFissionObjects(StaticNamespace, ownedLabel), deleteFissionObjects(metav1.NamespaceDefault, ownedLabel))
})

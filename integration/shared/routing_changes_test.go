package shared

import (
	"errors"
	"fmt"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

// routingSubject is a poolmgr function whose Package, Environment, Secret and ConfigMap all have its name.
type routingSubject struct {
	cli.User
	name, path string
}

func routingNewSubject(t *testing.T, ns *lab.Namespace) routingSubject {
	s := routingSubject{User: cli.New(t, ns), name: ns.Meta("").Name}
	s.PutSecret(s.name, "old")
	s.PutConfigMap(s.name, "old")
	ns.Environment(s.name, func(e *fv1.Environment) { e.Spec.TerminationGracePeriod = 10 })
	s.path = ns.Deploy(lab.Function{Name: s.name, Code: lab.File, Environment: s.name, Edit: func(f *fv1.Function) {
		// When its Environment changes, the executor may pick a pod that is going, and the call then waits for this long.
		f.Spec.FunctionTimeout = 10
		f.Spec.Secrets = []fv1.SecretReference{{Namespace: ns.Name, Name: s.name}}
		f.Spec.ConfigMaps = []fv1.ConfigMapReference{{Namespace: ns.Name, Name: s.name}}
	}}).Path
	return s
}

func (s routingSubject) usePackage(t *testing.T, name, resourceVersion string) {
	patch := fmt.Appendf(nil, `{"spec":{"package":{"packageref":{"name":%q,"resourceversion":%q}}}}`, name, resourceVersion)
	_, err := lab.Fission.CoreV1().Functions(s.Name).Patch(t.Context(), s.name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
}

// routingChange is a change after which calls must go to a new pod.
type routingChange struct {
	name string
	// volume holds the file that the calls ask for, and want is the new answer.
	volume, want string
	// deletesPod says that the change takes effect when the executor deletes the old pod, and not at once.
	deletesPod bool
	apply      func(*testing.T, routingSubject)
}

var routingChanges = []routingChange{
	{"ConfigMap", "configs", "new", true, func(_ *testing.T, s routingSubject) { s.PutConfigMap(s.name, "new") }},
	{"Secret", "secrets", "new", true, func(_ *testing.T, s routingSubject) { s.PutSecret(s.name, "new") }},
	{"Environment", "secrets", "new", true, func(t *testing.T, s routingSubject) {
		patch := []byte(`{"spec":{"terminationGracePeriod":9}}`)
		_, err := lab.Fission.CoreV1().Environments(s.Name).Patch(t.Context(), s.name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}},
	// Fission acts on a changed Package once the Function names its new version, which the CLI sees to.
	{"Package", "secrets", "second", false, func(t *testing.T, s routingSubject) {
		packages := lab.Fission.CoreV1().Packages(s.Name)
		changed, err := packages.Get(t.Context(), s.name, metav1.GetOptions{})
		require.NoError(t, err)
		changed.Spec.Deployment.Literal = []byte("second")
		changed, err = packages.Update(t.Context(), changed, metav1.UpdateOptions{})
		require.NoError(t, err)
		s.usePackage(t, changed.Name, changed.ResourceVersion)
	}},
	{"Function", "secrets", "third", false, func(t *testing.T, s routingSubject) {
		other := s.Function(lab.Function{Code: "third", Environment: s.name}).Spec.Package.PackageRef
		s.usePackage(t, other.Name, other.ResourceVersion)
	}},
}

// How long the new pod takes to start varies by seconds and is not the router's doing. So this compares for how long
// each router goes on sending calls to the old pod, which stays up.
func TestRoutingReachesNewCodeAsSoonAsStock(t *testing.T) {
	lab.Parallel(t)
	const allowance = 2 * time.Second
	subjects := []routingSubject{routingNewSubject(t, lab.Static(t)), routingNewSubject(t, lab.Managed(t))}
	for _, change := range routingChanges {
		var callers [2]*routing.Caller
		var oldPods [2]string
		var due [2]time.Time
		for i, s := range subjects {
			callers[i] = routing.KeepCalling(t, fmt.Sprintf("%s%s&path=/%s/%s/%s/value", s.path, lab.Linger, change.volume, s.Name, s.name))
		}
		for i, s := range subjects {
			oldPods[i] = callers[i].Pod()
			change.apply(t, s)
			if change.deletesPod {
				routingWaitDeleted(t, s.Name, oldPods[i])
			}
			due[i] = time.Now()
		}
		var late [2]time.Duration
		for i, caller := range callers {
			caller.WaitFor(t, "the new "+change.name+" in "+subjects[i].Name, func(a routing.Answer) bool {
				return a.Pod != oldPods[i] && a.Body == change.want && a.Began.After(due[i].Add(allowance+time.Second))
			})
			caller.Stop()
			late[i] = max(0, caller.LastCallTo(oldPods[i]).Sub(due[i]))
		}
		t.Logf("%s: the old pod got calls for %s with stock Fission, and for %s in the managed namespace", change.name, late[0], late[1])
		assert.LessOrEqual(t, late[1], late[0]+allowance, change.name)
	}
}

func routingWaitDeleted(t *testing.T, namespace, name string) {
	t.Helper()
	lab.Eventually(t, "the executor to delete pod "+name, func() error {
		pod, err := lab.Kube.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && pod.DeletionTimestamp != nil {
			return nil
		}
		return errors.Join(err, errors.New("it has not"))
	})
}

package onboarding

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	"pgregory.net/rapid"

	"nswatcher/agent/executor"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// model is a cluster with the onboarding role at work in it, and a tool that backs namespaces up and restores them anywhere.
type model struct {
	*role
	ctx        context.Context
	client     *fake.Clientset
	version    int
	namespaces map[string]*corev1.Namespace
	hadLabel   map[types.UID]bool
	backups    []backup
}

type backup struct {
	bindings   []rbacv1.RoleBinding
	conditions []condition.Condition
}

var modelNames = []string{"a", "b", "c", "d"}

func newModel(t require.TestingT) (m *model, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	m = &model{ctx: ctx, client: fake.NewSimpleClientset(), namespaces: map[string]*corev1.Namespace{}, hadLabel: map[types.UID]bool{}}
	m.client.PrependReactor("patch", "namespaces", m.patchStatus)
	m.client.PrependReactor("create", "localsubjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &authorizationv1.LocalSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: true}}, nil
	})
	s := settings.Default()
	s.Offboarding.PauseCount = 2
	d := Dependencies{
		FissionNamespace: "fission", Serving: fission.ProvisionOnly, Live: settings.NewLive(s), Client: m.client, Queue: queue.New("model"),
		Config:  &rest.Config{}, // The watches that are made from it never run.
		Install: fission.NewInstall(m.client, "fission"), Namespaces: lifecycle.NewNamespaces(s, "fission"), Tasks: &sidecar.Tasks{},
		Reporter: report.Reporter{Recorder: &record.FakeRecorder{}},
	}
	d.Conditions = lifecycle.Writer{Namespaces: m.client.CoreV1().Namespaces(), Owns: condition.WrittenBy(fission.Executor), Wrote: d.Namespaces.Wrote}
	var err error
	d.Executor, err = executor.New(executor.Dependencies{
		Serving: d.Serving, Client: d.Client, Config: d.Config, Namespaces: d.Namespaces, Tasks: d.Tasks,
	})
	require.NoError(t, err)
	m.role, err = newRole(d)
	require.NoError(t, err)
	var running sync.WaitGroup
	for _, source := range m.backend.Mirrors() {
		running.Go(func() { source.Run(ctx) })
	}
	for _, name := range modelNames {
		m.create(name)
	}
	return m, func() {
		cancel()
		m.Queue.Run(ctx, 0, nil)
		m.unclaimed.Run(ctx, 0, nil)
		running.Wait()
	}
}

// patchStatus stands in for the API server. Only the executor writes conditions here, so each patch has them all.
func (m *model) patchStatus(action clienttesting.Action) (bool, runtime.Object, error) {
	patch := action.(clienttesting.PatchAction)
	var wanted corev1.Namespace
	err := json.Unmarshal(patch.GetPatch(), &wanted)
	return true, m.edit(patch.GetName(), func(ns *corev1.Namespace) { ns.Status = wanted.Status }), err
}

func (m *model) edit(name string, change func(*corev1.Namespace)) *corev1.Namespace {
	ns := m.namespaces[name]
	change(ns)
	m.version++
	ns.ResourceVersion = strconv.Itoa(m.version)
	m.Namespaces.Observe(nil, ns.DeepCopy())
	return ns.DeepCopy()
}

// create leaves the objects of an earlier namespace in place, as if they had been restored.
func (m *model) create(name string) {
	m.namespaces[name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint("uid-", m.version))}}
	m.edit(name, func(*corev1.Namespace) {})
}

func (m *model) restoreBindings(t *rapid.T, name string, bindings []rbacv1.RoleBinding, withUID bool) {
	api := m.client.RbacV1().RoleBindings(name)
	for _, saved := range bindings {
		binding := saved.DeepCopy()
		binding.Namespace, binding.ResourceVersion = name, ""
		if !withUID {
			delete(binding.Annotations, names.NamespaceUIDAnnotation)
		}
		if _, err := api.Create(m.ctx, binding, metav1.CreateOptions{}); err != nil {
			_, err = api.Update(m.ctx, binding, metav1.UpdateOptions{})
			require.NoError(t, err)
		}
	}
}

// reconcile ignores errors, because a copy that does not fit may rightly block a labelled namespace.
func (m *model) reconcile(name string) {
	synctest.Wait()
	namespace, phase := m.Namespaces.Get(name)
	_ = m.advance(m.ctx, queue.Item{Name: name, Since: time.Now()}, namespace, phase)
}

func (m *model) step(t *rapid.T) {
	name := rapid.SampledFrom(modelNames).Draw(t, "namespace")
	switch rapid.SampledFrom([]string{"onboard", "objects", "status", "reconcile", "unlabel", "recreate", "wait"}).Draw(t, "action") {
	case "onboard":
		m.hadLabel[m.edit(name, func(ns *corev1.Namespace) { ns.Labels = m.Live.Get().Labels() }).UID] = true
		m.reconcile(name)
		bindings, err := m.client.RbacV1().RoleBindings(name).List(m.ctx, metav1.ListOptions{})
		require.NoError(t, err)
		m.backups = append(m.backups, backup{bindings.Items, slices.Clone(m.namespaces[name].Status.Conditions)})
	case "objects":
		if len(m.backups) > 0 {
			m.restoreBindings(t, name, rapid.SampledFrom(m.backups).Draw(t, "backup").bindings, rapid.Bool().Draw(t, "with UID"))
		}
	case "status":
		if len(m.backups) > 0 {
			m.edit(name, func(ns *corev1.Namespace) {
				ns.Status.Conditions = slices.Clone(rapid.SampledFrom(m.backups).Draw(t, "backup").conditions)
			})
		}
	case "reconcile":
		for _, name := range modelNames {
			m.reconcile(name)
		}
	case "unlabel":
		m.edit(name, func(ns *corev1.Namespace) { ns.Labels = nil })
	case "recreate":
		m.create(name)
	case "wait":
		time.Sleep(m.Live.Get().Offboarding.GracePeriod.Duration + time.Second)
	}
}

func TestANamespaceThatNeverHadTheLabelIsNeverManaged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m, stop := newModel(t)
			defer stop()
			for range 30 {
				m.step(t)
				for name, ns := range m.namespaces {
					if _, phase := m.Namespaces.Get(name); !m.hadLabel[ns.UID] {
						require.Equal(t, lifecycle.Ignored, phase, name)
					}
				}
			}
		})
	})
}

func TestANamespaceThatLosesTheLabelBeforeAFirstConditionIsOffboarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, stop := newModel(t)
		defer stop()
		_, err := m.backend.Ensure(m.ctx, m.namespaces["a"], nil)
		require.NoError(t, err)

		m.reconcile("a")
		require.Equal(t, reasons.Offboarding, condition.Find(m.namespaces["a"], condition.Provisioned).Reason)
		time.Sleep(m.Live.Get().Offboarding.GracePeriod.Duration + time.Second)
		m.reconcile("a")
		require.False(t, m.backend.HasOurObjects("a"))
		require.Empty(t, m.namespaces["a"].Status.Conditions)
	})
}

func TestTheRecordSaysWhetherFissionServesTheNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, stop := newModel(t)
		defer stop()
		m.Serving = fission.BySidecars
		m.Namespaces.SetStatic([]string{"a"}, nil)
		for name, want := range map[string]bool{"a": true, "b": false} {
			m.edit(name, func(ns *corev1.Namespace) { ns.Labels = m.Live.Get().Labels() })
			m.reconcile(name)
			assert.Equal(t, condition.Record{NamespaceUID: m.namespaces[name].UID, ServedByFission: want}, condition.RecordOf(m.namespaces[name]))
		}
	})
}

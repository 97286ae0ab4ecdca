package controlplane

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

var modelSeed = flag.Uint64("model.seed", 1, "seed of TestRandomHistoriesConverge")

// modelTenant is what the cluster should come to for one namespace.
type modelTenant struct {
	*lab.Namespace
	labelled bool
}

func TestRandomHistoriesConverge(t *testing.T) {
	lab.Use(t, lab.Install{})
	complete := lab.CompleteObjects(t, lab.Managed(t))
	t.Logf("seed %d", *modelSeed)
	random := rand.New(rand.NewPCG(*modelSeed, 0))

	// The second history has no crash, so that whatever it leaks is still there to count.
	modelRun(t, random, complete, true)
	before := map[string]int{"executor": modelGoroutines(t, "executor"), "router": modelGoroutines(t, "router")}
	modelRun(t, random, complete, false)
	for component, count := range before {
		lab.Eventually(t, "the goroutines of the "+component+"'s sidecar are no more than before", func() error {
			if now := modelGoroutines(t, component); now > count {
				return fmt.Errorf("%d, where there were %d", now, count)
			}
			return nil
		})
	}
}

func modelRun(t *testing.T, random *rand.Rand, complete []string, crashes bool) {
	t.Helper()
	const slots, steps = 8, 120
	tenants := make([]*modelTenant, slots)
	var deleted []string
	for step := range steps {
		slot := random.IntN(slots)
		tenant, choice := tenants[slot], random.IntN(20)
		switch {
		case crashes && step%30 == 15:
			lab.KillSidecars(t, []string{"executor", "router"}[random.IntN(2)])
		case tenant == nil:
			tenants[slot] = modelCreate(t)
		case choice < 7:
			tenant.Label()
			tenant.labelled = true
		case choice < 11:
			tenant.Unlabel()
			tenant.labelled = false
		case choice < 12:
			require.NoError(t, lab.Kube.CoreV1().Namespaces().Delete(t.Context(), tenant.Name, metav1.DeleteOptions{}))
			deleted, tenants[slot] = append(deleted, tenant.Name), nil
		default:
			modelDrift(t, random, tenant.Name)
		}
		// The pauses vary what the next step interrupts. Nothing is asserted after them.
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
	}

	for _, tenant := range tenants {
		if tenant == nil {
			continue
		}
		if tenant.labelled {
			lab.Eventually(t, "the objects of "+tenant.Name, func() error { return lab.HasObjects(t.Context(), tenant.Name, complete) })
			tenant.WaitReady()
			lab.Eventually(t, "the route of "+tenant.Name, func() error { return modelRouted(tenant.Name, http.StatusMethodNotAllowed) })
		} else {
			lab.WaitClean(t, tenant.Namespace)
			require.Equal(t, http.StatusNotFound, modelFirstAnswer(t, tenant.Name))
		}
		require.NoError(t, lab.Kube.CoreV1().Namespaces().Delete(t.Context(), tenant.Name, metav1.DeleteOptions{}))
		deleted = append(deleted, tenant.Name)
	}
	for _, name := range deleted {
		lab.Eventually(t, name+" is gone with its shards", func() error {
			if _, err := lab.Kube.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return fmt.Errorf("%s is still there", name)
			}
			if left := lab.FissionProcesses(name); len(left) > 0 {
				return fmt.Errorf("%s still has the processes %v", name, left)
			}
			return modelRouted(name, http.StatusNotFound)
		})
	}
}

// modelCreate makes a namespace with a route for POST only, so that a GET shows it without starting a pod.
func modelCreate(t *testing.T) *modelTenant {
	t.Helper()
	ns := lab.NewNamespace(t)
	function := ns.Function(lab.Function{Executor: fv1.ExecutorTypeNewdeploy, Edit: func(f *fv1.Function) { f.Spec.InvokeStrategy.ExecutionStrategy.MinScale = 0 }})
	ns.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: "/" + ns.Name, Methods: []string{http.MethodPost}, FunctionReference: lab.Ref(function.Name)})
	return &modelTenant{Namespace: ns}
}

func modelRouted(namespace string, status int) error { return lab.Answers("/"+namespace, status, "") }

// modelFirstAnswer waits out a router that is still coming back from its crash, but not a wrong answer.
func modelFirstAnswer(t *testing.T, namespace string) (status int) {
	t.Helper()
	lab.Eventually(t, "the router answers", func() error {
		response, err := lab.Fetch(lab.RouterURL("/" + namespace))
		if err == nil {
			status = response.Status
		}
		return err
	})
	return status
}

func modelDrift(t *testing.T, random *rand.Rand, namespace string) {
	t.Helper()
	name := []string{"fetcher", "builder"}[random.IntN(2)]
	var err error
	switch random.IntN(4) {
	case 0:
		err = lab.Kube.CoreV1().ServiceAccounts(namespace).Delete(t.Context(), "fission-"+name, metav1.DeleteOptions{})
	case 1:
		err = lab.Kube.RbacV1().Roles(namespace).Delete(t.Context(), "nswatcher-"+name, metav1.DeleteOptions{})
	case 2:
		err = lab.Kube.RbacV1().RoleBindings(namespace).Delete(t.Context(), "nswatcher-"+name, metav1.DeleteOptions{})
	default:
		err = lab.Kube.RbacV1().RoleBindings(namespace).Delete(t.Context(), "nswatcher-executor", metav1.DeleteOptions{})
	}
	if !apierrors.IsNotFound(err) {
		require.NoError(t, err)
	}
}

var modelGoroutinesLine = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func modelGoroutines(t *testing.T, component string) int {
	t.Helper()
	metrics, err := lab.Fetch("http://" + lab.ComponentPod(t, component).Status.PodIP + ":8891/metrics")
	require.NoError(t, err)
	match := modelGoroutinesLine.FindStringSubmatch(metrics.Body)
	require.NotNil(t, match)
	count, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return count
}

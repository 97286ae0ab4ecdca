package exclusive

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

func TestOrdinaryUseTakesNoTenantDown(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.Configure(t, "pruner: {interval: 1h}") // The default. The lab's would list the large Packages every two seconds.
	ns, neighbour := lab.Managed(t), lab.Managed(t)
	beside := neighbour.Serve(lab.Function{})
	function := ns.Serve(lab.Function{Code: lab.Gate, Edit: func(f *fv1.Function) { f.Spec.RequestsPerPod = 4000 }})
	routers := lab.Snapshot(t, lab.FissionNamespace(), "svc=router")

	t.Run("3,000 open calls finish, and the next is refused", func(t *testing.T) {
		limitsTestOpenCalls(t, ns.For(t), function, beside)
	})
	t.Run("600 headers that never end", func(t *testing.T) {
		calls := lab.Steady(t, beside.Path, beside.Code)
		header := "GET / HTTP/1.1\r\nHost: router\r\nFiller: " + strings.Repeat("x", 1_000_000)
		for range 600 {
			connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(lab.RouterURL(":80"), "http://"))
			require.NoError(t, err)
			t.Cleanup(func() { _ = connection.Close() })
			_, _ = io.WriteString(connection, header) // The router may have closed it already.
		}
		calls.RequireNoFailure(t)
		assert.Less(t, lab.Agent(t, lab.ComponentPod(t, "router")).PeakRSS(), int64(600*len(header)), "the headers are not all held")
	})
	assert.Equal(t, routers, lab.Snapshot(t, lab.FissionNamespace(), "svc=router"))

	t.Run("large objects weigh on no sidecar", func(t *testing.T) {
		limitsTestLargeObjects(t, ns.For(t), function)
	})
}

func limitsTestOpenCalls(t *testing.T, ns *lab.Namespace, function, beside lab.Endpoint) {
	const open = 3000
	ns.Annotate("nswatcher.fission.io/max-in-flight", fmt.Sprint(open))
	neighbours := lab.Steady(t, beside.Path, beside.Code)
	var calls sync.WaitGroup
	defer calls.Wait()
	failures := make(chan error, open)
	for range open {
		calls.Go(func() {
			if err := lab.Answers(function.Path+"?wait", http.StatusOK, "passed"); err != nil {
				failures <- err
			}
		})
	}
	lab.Within(t, 25*time.Second, "all calls to be in flight", func() error {
		metrics, err := lab.Fetch("http://" + lab.ComponentPod(t, "router").Status.PodIP + ":8891/metrics")
		if err == nil && !strings.Contains(metrics.Body, fmt.Sprintf("nswatcher_tenant_calls_in_flight{tenant=%q} %d\n", ns.Name, open)) {
			return fmt.Errorf("%d have failed", len(failures))
		}
		return err
	})
	refused := lab.Get(t, function.Path)
	assert.Equal(t, http.StatusTooManyRequests, refused.Status)
	assert.NotEmpty(t, refused.Header.Get("Retry-After"))
	_, err := lab.Fetch("http://" + lab.Pods(t, ns.Name, "functionName="+function.Name)[0].Status.PodIP + ":8888/?open")
	require.NoError(t, err)

	calls.Wait()
	if failed := len(failures); failed > 0 {
		t.Errorf("%d calls failed, the first with: %v", failed, <-failures)
	}
	neighbours.RequireNoFailure(t)
}

func limitsTestLargeObjects(t *testing.T, ns *lab.Namespace, function lab.Endpoint) {
	const secrets, size, packages, codeSize = 200, 800_000, 600, 200_000
	content := bytes.Repeat([]byte("x"), size)
	executor := lab.ComponentPod(t, "executor")
	var secret *corev1.Secret
	for range secrets {
		var err error
		secret, err = lab.Kube.CoreV1().Secrets(ns.Name).Create(t.Context(), &corev1.Secret{ObjectMeta: ns.Meta(""), Data: map[string][]byte{"release": content}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for range packages {
		ns.LiteralPackage(content[:codeSize])
	}
	require.NoError(t, lab.Answers(function.Path, http.StatusOK, ""))

	agent := lab.Agent(t, executor)
	agent.Signal(t, syscall.SIGKILL)
	limitsAwaitRestart(t, "executor", agent)
	lab.WaitServed(t, ns.Deploy(lab.Function{Edit: func(f *fv1.Function) {
		f.Spec.Secrets = []fv1.SecretReference{{Namespace: ns.Name, Name: secret.Name}}
	}}).Path, "")
	executor = lab.ComponentPod(t, "executor")
	assert.Less(t, lab.Agent(t, executor).PeakRSS(), int64(packages*codeSize), "a sidecar that has listed the Packages and the Secrets")
}

func limitsAwaitRestart(t *testing.T, component string, agent lab.Process) {
	t.Helper()
	lab.Eventually(t, "the sidecar to be restarted", func() error {
		for _, process := range lab.Processes(t, lab.ComponentPod(t, component), lab.Sidecar) {
			if process.PID != agent.PID && !agent.Alive() {
				return nil
			}
		}
		return fmt.Errorf("process %d has no successor", agent.PID)
	})
}

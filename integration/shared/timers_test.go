package shared

import (
	"fmt"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/echo"
)

func TestTicksAreLikeFissionsOwn(t *testing.T) {
	lab.Parallel(t)
	specs := map[string]fv1.TimeTriggerSpec{
		"defaults": {Cron: "@every 2s"},
		"seconds":  {Cron: "*/3 * * * * *", Method: "PUT", Subpath: "/a/b/?q=1&r=%20"},
		"zone":     {Cron: "CRON_TZ=UTC 1/3 * * * * ?", Method: "GET", Subpath: "/a%2Fb"},
		"delete":   {Cron: "@every 2500ms", Method: "DELETE", Subpath: "/a"},
	}
	static, managed := cli.New(t, lab.Static(t)).CreateRecorder(), cli.New(t, lab.Managed(t)).CreateRecorder()
	for name, spec := range specs {
		for _, r := range []cli.Recorder{static, managed} {
			spec.FunctionReference = lab.Ref(r.FunctionName)
			r.TimeTrigger(r.Named(name), spec)
		}
	}
	for name := range specs {
		assert.Equal(t, describeTicks(static, name), describeTicks(managed, name), name)
	}
}

type tickPattern struct {
	request string
	headers map[string]string
	period  time.Duration
	// phase is left out for @every, where it depends on when the trigger was created.
	phase int64
}

func describeTicks(r cli.Recorder, name string) tickPattern {
	calls := r.WaitCalls(4, func(call echo.Request) bool { return call.Header.Get("X-Fission-Timer-Name") == r.Named(name) })
	last := calls[len(calls)-1]
	neutral := strings.NewReplacer(r.Named(""), "", r.Name, "NAMESPACE")
	pattern := tickPattern{
		request: fmt.Sprint(last.Method, " ", neutral.Replace(last.URI), " ", last.BodyLength), headers: map[string]string{},
		period: (last.Time.Sub(calls[len(calls)-4].Time) / 3).Round(time.Second),
	}
	if name == "seconds" || name == "zone" {
		pattern.phase = last.Time.Unix() % 3
	}
	for header, values := range last.Header {
		switch header {
		case "Traceparent", "X-Fission-Function-Uid", "X-Fission-Function-Resourceversion":
			pattern.headers[header] = "differs"
		default:
			pattern.headers[header] = neutral.Replace(strings.Join(values, ", "))
		}
	}
	return pattern
}

func TestAFailingTickIsAWarningAndDelaysNoOther(t *testing.T) {
	lab.Parallel(t)
	r := cli.New(t, lab.Managed(t)).CreateRecorder()
	deploy := func(code string) fv1.FunctionReference {
		return lab.Ref(r.Function(lab.Function{Code: code, Executor: fv1.ExecutorTypeNewdeploy}).Name)
	}
	slow := deploy(lab.Hold)
	r.TimeTrigger("slow", fv1.TimeTriggerSpec{Cron: "@every 1s", FunctionReference: slow, Subpath: "/?for=50s"})
	r.TimeTrigger("failing", fv1.TimeTriggerSpec{Cron: "@every 1s", FunctionReference: deploy(lab.Fail)})
	r.TimeTrigger("orphan", fv1.TimeTriggerSpec{Cron: "@every 1s", FunctionReference: lab.Ref("absent")})
	r.TimeTrigger("never", fv1.TimeTriggerSpec{Cron: "0 0 30 2 *", FunctionReference: slow})

	for trigger, event := range map[string]corev1.Event{
		"failing": r.WaitEvent("TickFailed", "500 Internal Server Error"),
		"never":   r.WaitEvent("InvalidSpec", "spec.cron"),
	} {
		assert.Equal(t, []string{corev1.EventTypeWarning, "TimeTrigger", trigger}, []string{event.Type, event.InvolvedObject.Kind, event.InvolvedObject.Name})
	}
	r.WaitEvent("TickFailed", "does not exist")

	lab.Eventually(t, "the slow call", func() error {
		if len(r.Calls(slow.Name)) == 0 {
			return fmt.Errorf("%s has had none", slow.Name)
		}
		return nil
	})
	r.TimeTrigger("quick", fv1.TimeTriggerSpec{Cron: "@every 1s", FunctionReference: lab.Ref(r.FunctionName)})
	r.WaitCalls(3, cli.IsTick)
	require.Len(t, r.Calls(slow.Name), 1, "its first call still runs")
}

func TestTheRoleBindingOfTimerShardsIsRemoved(t *testing.T) {
	lab.Parallel(t)
	c := cli.New(t, lab.Managed(t))
	lab.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nswatcher-timer
  namespace: %s
  labels: {app.kubernetes.io/managed-by: nswatcher}
  annotations: {nswatcher.fission.io/owned: "true", nswatcher.fission.io/namespace-uid: %q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nswatcher-timer-tenant}
subjects: [{kind: ServiceAccount, namespace: %s, name: fission-timer}]
`, c.Name, c.Get().UID, lab.FissionNamespace()))
	c.WaitObjects(0, "rolebinding/nswatcher-timer")
	assert.Equal(t, corev1.ConditionTrue, c.Condition(lab.Ready).Status)
	assert.Empty(t, c.Events("Repaired"))
}

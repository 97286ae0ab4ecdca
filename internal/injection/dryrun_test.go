package injection

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func TestOnlyAdmissionRefuses(t *testing.T) {
	forbidden := func(why string) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "timer-dry-run", errors.New(why))
	}
	for name, c := range map[string]struct {
		injected, stock error
		want            *Refusal
		fails           bool
	}{
		"admitted":       {},
		"the sidecar":    {injected: forbidden("a rule"), want: &Refusal{Cause: "a rule"}},
		"every pod":      {injected: forbidden("a rule"), stock: forbidden("a rule"), want: &Refusal{Cause: "a rule", StockToo: true}},
		"no permission":  {injected: forbidden(`User "a" cannot create resource "pods"`), fails: true},
		"a server fault": {injected: apierrors.NewInternalError(errors.New("etcd is away")), fails: true},
		"no webhook": {
			injected: apierrors.NewInternalError(errors.New(`failed calling webhook "a"`)),
			want:     &Refusal{Cause: `Internal error occurred: failed calling webhook "a"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, answers := fake.NewSimpleClientset(), []error{c.injected, c.stock}
			client.PrependReactor("create", "pods", func(action clienttesting.Action) (_ bool, _ runtime.Object, answer error) {
				create, _ := action.(clienttesting.CreateActionImpl)
				assert.Equal(t, []string{metav1.DryRunAll}, create.CreateOptions.DryRun)
				answer, answers = answers[0], answers[1:]
				return true, nil, answer
			})
			refusal, err := DryRun(t.Context(), client.CoreV1().Pods("fission"), "timer", &corev1.Pod{}, &corev1.Pod{})
			require.Equal(t, c.fails, err != nil, err)
			assert.Equal(t, c.want, refusal)
		})
	}
}

func TestTheFixNamesTheValue(t *testing.T) {
	for cause, want := range map[string]string{
		"failed quota: q: must specify limits.cpu for: nswatcher,nswatcher-copy":                                           "set sidecar.resources.limits.cpu in",
		"[maximum memory usage per Container is 512Mi, but limit is 1Gi, maximum memory usage per Container is 512Mi, but": "set sidecar.resources.limits.memory=512Mi in",
		"[minimum cpu usage per Container is 100m, but request is 5m, maximum memory usage per Container is 1Gi, but":      "limits.memory=1Gi and sidecar.resources.requests.cpu=100m",
		"memory max limit to request ratio per Container is 4, but provided ratio is 12":                                   "sidecar.resources.requests.memory nearer",
		"exceeded quota: q, requested: limits.memory=3Gi":                                                                  "raise that ResourceQuota",
		`failed calling webhook "inject.nswatcher.fission.io": context deadline exceeded`:                                  "port 9443",
		"images must be signed": "exempt the containers",
	} {
		assert.Contains(t, Refusal{Cause: cause}.Fix(), want)
	}
	assert.Contains(t, Refusal{Cause: "images must be signed", StockToo: true}.Fix(), "without the sidecar too")
}

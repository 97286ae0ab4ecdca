package executor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
)

func TestAPodIsReplacedOnlyForAChangeThatItWouldNotice(t *testing.T) {
	for name, c := range map[string]struct {
		resource, name, patch string
		isReplaced            bool
	}{
		"code":                {"packages", "code", `{"spec":{"deployment":{"literal":"dHdv"}}}`, true},
		"entry point":         {"functions", "hello", `{"spec":{"package":{"functionName":"other"}}}`, true},
		"image":               {"environments", "python", `{"spec":{"runtime":{"image":"other"}}}`, true},
		"Secret":              {"secrets", "key", `{}`, true},
		"ConfigMap":           {"configmaps", "options", `{}`, true},
		"Function's label":    {"functions", "hello", `{"metadata":{"labels":{"a":"b"}}}`, false},
		"Environment's label": {"environments", "python", `{"metadata":{"labels":{"a":"b"}}}`, false},
		"timeout":             {"functions", "hello", `{"spec":{"functionTimeout":5}}`, false},
		"pool size":           {"environments", "python", `{"spec":{"poolsize":9}}`, false},
		"builder":             {"environments", "python", `{"spec":{"builder":{"image":"other"}}}`, false},
		"running build":       {"packages", "code", `{"status":{"buildstatus":"running"}}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.create("secrets", "key", `{}`)
				w.create("configmaps", "options", `{}`)
				w.addFunction(`,"concurrency":1,"requestsPerPod":2,"secrets":[{"namespace":"team","name":"key"}],"configmaps":[{"namespace":"team","name":"options"}]`)
				r := w.addRouter()
				pod, before := w.warm(r)
				running := r.begin()
				w.patch(c.resource, c.name, c.patch)
				w.addPoolPod()
				assert.Equal(t, c.isReplaced, r.begin().end() != before)
				assert.True(t, w.hasPod(pod), "its call is still running")
				running.end()
				assert.Equal(t, c.isReplaced, !w.hasPod(pod))
			})
		})
	}
}

func TestAnIdlePodIsDeletedButNotWhileAReplyIsOpen(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"idletimeout":30`)
		r := w.addRouter()
		pod, _ := w.warm(r)
		stream := r.begin()
		stream.loan.Free()
		pass(2 * time.Minute)
		stream.loan.End()
		pass(29 * time.Second)
		require.True(t, w.hasPod(pod))
		w.api.takeWrites()
		pass(3 * time.Second)
		require.False(t, w.hasPod(pod))
		assert.Equal(t, new(int64(1)), decode[metav1.DeleteOptions]([]byte(w.api.takeWrites()[0].body)).GracePeriodSeconds)
		n := w.leader.term.Load().find(home)
		n.locked(func() {
			assert.Empty(t, n.functions)
			assert.Empty(t, n.taken)
		})
	})
}

func TestThePodsOfADeletedFunctionGo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"retainPods":1`)
		pod, _ := w.warm(w.addRouter())
		pass(3 * time.Minute)
		require.True(t, w.hasPod(pod))
		w.remove("functions", "hello")
		assert.False(t, w.hasPod(pod))
	})
}

func TestACrashedRuntimeIsReplaced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		r := w.addRouter()
		pod, _ := w.warm(r)
		w.patch("pods", pod, `{"status":{"containerStatuses":[{"name":"python","containerID":"next","state":{"running":{}},"lastState":{"terminated":{"exitCode":137}}}]}}`)
		assert.False(t, w.hasPod(pod))
		assert.Equal(t, []string{reasons.RuntimeExited}, w.reasons())
		w.warm(r)
	})
}

func TestAPodThatRefusesAConnectionIsReplaced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"concurrency":1`)
		r := w.addRouter()
		pod, _ := w.warm(r)
		r.begin().loan.Refused()
		w.warm(r)
		pass(exitPatience)
		assert.False(t, w.hasPod(pod))
	})
}

func TestACrashIsReportedWhenARouterNoticesItBeforeTheKubelet(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		r := w.addRouter()
		pod, _ := w.warm(r)
		r.begin().loan.Refused()
		pass(2 * time.Second)
		w.patch("pods", pod, `{"status":{"containerStatuses":[{"name":"python","state":{"terminated":{"exitCode":1}}}]}}`)
		assert.Equal(t, []string{reasons.RuntimeExited}, w.reasons())
		assert.False(t, w.hasPod(pod))
	})
}

func TestAOnceOnlyFunctionGetsAPodForEachCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"onceOnly":true,"idletimeout":10`)
		r := w.addRouter()
		w.warm(r)
		w.warm(r)
		pass(15 * time.Second)
		assert.Empty(t, stored[corev1.Pod](w, "pods"))
	})
}

func TestASharedPodStaysInItsPoolAndLoadsNewCode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.patch("environments", "python", `{"spec":{"allowedFunctionsPerContainer":"infinite"}}`)
		w.addFunction("")
		r := w.addRouter()
		pod, address := w.warm(r)
		w.patch("packages", "code", `{"spec":{"deployment":{"literal":"dHdv"}}}`)
		assert.Equal(t, address, r.begin().end())
		assert.Len(t, w.loaded(), 2)
		w.remove("functions", "hello")
		assert.Equal(t, "true", stored[corev1.Pod](w, "pods")[pod].Labels[fission.PooledLabel])
	})
}

func TestAPodOfAnOldPoolIsNotSpecialized(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.addPoolPod()
		w.patch("environments", "python", `{"spec":{"runtime":{"image":"other"}}}`)
		c := w.addRouter().begin()
		_, address := w.addPoolPod()
		assert.Equal(t, address, c.end())
	})
}

func TestANamespaceThatPassesToFissionKeepsAnsweringAndIsNotWrittenTo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		r := w.addRouter()
		_, address := w.warm(r)
		w.leader.Namespaces.SetStatic([]string{home}, nil)
		w.api.takeWrites()
		w.patch("environments", "python", `{"spec":{"poolsize":9}}`)
		w.addPoolPod()
		first, second := r.begin(), r.begin()
		assert.Equal(t, address, first.end())
		assert.Equal(t, address, second.end())
		pass(3 * time.Minute)
		assert.Empty(t, w.api.takeWrites())
	})
}

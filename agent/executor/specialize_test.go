package executor

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatcher/agent/executor/template"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge/executorclient"
)

func TestAColdStartClaimsAPodAndRecordsWhatItLoaded(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		name, address := w.addPoolPod()
		version := stored[corev1.Pod](w, "pods")[name].ResourceVersion
		r := w.addRouter()
		w.api.takeWrites()
		assert.Equal(t, address, r.begin().end())
		assert.Equal(t, address, r.begin().end())

		writes := w.api.takeWrites()
		require.Len(t, writes, 2, "one claim and one record")
		assert.Equal(t, version, decode[corev1.Pod]([]byte(writes[0].body)).ResourceVersion)
		pod := stored[corev1.Pod](w, "pods")[name]
		assert.Subset(t, pod.Labels, map[string]string{"managed": "false", "functionName": "hello", "functionNamespace": home, "functionUid": "hello-uid"})
		assert.Equal(t, "container-of-"+name, pod.Annotations[containerAnnotation])
		assert.Equal(t, "517f80e10863beb12165ae26", pod.Annotations[template.InputsAnnotation], "another digest would replace every pod at an upgrade")
		assert.Equal(t, []string{"192.0.2.1:8000"}, w.loaded())
		assert.Empty(t, w.reasons())
	})
}

func TestAPodThatSomeoneElseClaimsFirstGetsNoCode(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.addPoolPod()
		w.api.setAdmit(func(claim write) *apierrors.StatusError {
			w.api.setAdmit(nil)
			claim.body = `{"metadata":{"labels":{"managed":"false"}}}`
			_, refusal := w.api.apply(claim)
			return refusal
		})
		c := w.addRouter().begin()
		require.True(t, c.isWaiting())
		assert.Empty(t, w.loaded())
		_, address := w.addPoolPod()
		assert.Equal(t, address, c.end())
		assert.Empty(t, w.reasons())
	})
}

func TestAPodWithAnIPv6AddressIsReached(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.addPoolPod(func(pod *corev1.Pod) { pod.Status.PodIP = "2001:db8::1" })
		assert.Equal(t, "[2001:db8::1]:8888", w.addRouter().begin().end())
		assert.Equal(t, []string{"[2001:db8::1]:8000"}, w.loaded())
	})
}

func TestCallersThatHaveLeftStartNoPod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		r := w.addRouter()
		for _, c := range []*call{r.begin(), r.begin(), r.begin()} {
			c.leave()
		}
		synctest.Wait()
		w.addPoolPod()
		pass(time.Minute)
		assert.Empty(t, w.loaded())
	})
}

func TestALoadThatOutlastsItsCallerWarmsTheFunction(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.setOnLoad(func() string { time.Sleep(90 * time.Second); return "" })
		w.addPoolPod()
		w.addPoolPod()
		r := w.addRouter()
		c := r.begin()
		pass(time.Minute)
		require.ErrorIs(t, c.err, executorclient.ErrTimeout)
		r.begin().end()
		assert.Len(t, w.loaded(), 1)
	})
}

func TestAFunctionThatDoesNotLoadIsRefusedAndTriedEverLessOften(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.setOnLoad(func() string { return runtimeFailed + ": SyntaxError" })
		for range 8 {
			w.addPoolPod()
		}
		r := w.addRouter()
		for range 40 {
			cause := r.begin().refusal()
			require.Equal(t, reasons.FunctionNotLoaded, cause.Reason)
			require.Contains(t, cause.Message, "SyntaxError")
			pass(time.Second / 2)
		}
		assert.Len(t, w.loaded(), 5, "after 0, 1, 3, 7 and 15 seconds")
		assert.Len(t, stored[corev1.Pod](w, "pods"), 3, "a pod that has seen the code is deleted")
		assert.Equal(t, []string{reasons.FunctionNotLoaded}, w.reasons())

		w.setOnLoad(nil)
		w.patch("packages", "code", `{"spec":{"deployment":{"literal":"dHdv"}}}`)
		c := r.begin()
		assert.False(t, c.isWaiting(), "new code is tried at once")
		c.end()
	})
}

func TestAWarningIsClearedByAChangeOrAStartAndThenRecordedAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.setOnLoad(func() string { return runtimeFailed + ": SyntaxError" })
		for range 3 {
			w.addPoolPod()
		}
		r := w.addRouter()
		r.begin().refusal()
		pass(50 * time.Minute)
		w.patch("packages", "code", `{"spec":{"deployment":{"literal":"dHdv"}}}`)
		pass(time.Second)
		assert.Equal(t, []string{reasons.FunctionNotLoaded, reasons.FailureCleared}, w.reasons())

		r.begin().refusal()
		w.setOnLoad(nil)
		pass(longestRetry)
		r.begin().end()
		assert.Equal(t, []string{reasons.FunctionNotLoaded, reasons.FailureCleared, reasons.FunctionNotLoaded, reasons.FailureCleared}, w.reasons())
	})
}

func TestAFetchIsTriedAgainInTheSamePod(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		began := time.Now()
		w.setOnLoad(func() string {
			if time.Since(began) < 5*time.Second {
				return "the storage service is down"
			}
			return ""
		})
		w.warm(w.addRouter())
		assert.Empty(t, w.reasons())
	})
}

func TestAFetchThatKeepsFailingRefusesTheCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.setOnLoad(func() string { return "the storage service is down" })
		name, _ := w.addPoolPod()
		assert.Equal(t, reasons.FetchFailed, w.addRouter().begin().refusal().Reason)
		assert.False(t, w.hasPod(name))
	})
}

func TestAPodThatIsDeletedWhileItLoadsFailsNoCall(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		hold := make(chan string)
		defer close(hold)
		w.setOnLoad(func() string { return <-hold })
		name, _ := w.addPoolPod()
		c := w.addRouter().begin()
		w.setOnLoad(nil)
		w.remove("pods", name)
		_, address := w.addPoolPod()
		require.False(t, c.isWaiting())
		assert.Equal(t, address, c.end())
		assert.Empty(t, w.reasons())
	})
}

func TestCodeThatChangesDuringALoadIsNotCalled(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		hold := make(chan string)
		w.setOnLoad(func() string { return <-hold })
		old, _ := w.addPoolPod()
		c := w.addRouter().begin()
		w.patch("packages", "code", `{"spec":{"deployment":{"literal":"dHdv"}}}`)
		_, address := w.addPoolPod()
		close(hold)
		assert.Equal(t, address, c.end())
		assert.False(t, w.hasPod(old))
	})
}

func TestAnObstacleRefusesACallAfterAGracePeriod(t *testing.T) {
	for name, c := range map[string]struct {
		arrange      func(*world)
		reason, text string
	}{
		"quota": {reason: reasons.PodsRefused, text: "exceeded quota", arrange: func(w *world) {
			w.patch("deployments", w.deployment(fission.PoolExecutor).Name, `{"status":{"conditions":[{"type":"ReplicaFailure","status":"True","message":"exceeded quota"}]}}`)
		}},
		"refused Deployment": {reason: reasons.PodsRefused, text: "by a policy", arrange: func(w *world) {
			w.api.setAdmit(func(request write) *apierrors.StatusError {
				if request.resource != "deployments" {
					return nil
				}
				return apierrors.NewForbidden(schema.GroupResource{}, request.name, errors.New("by a policy"))
			})
			w.patch("environments", "python", `{"spec":{"runtime":{"image":"other"}}}`)
		}},
		"image": {reason: reasons.ImageNotPulled, text: "pyton", arrange: func(w *world) {
			w.addPoolPod(func(pod *corev1.Pod) {
				pod.Status = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Image: "pyton", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}}}}}
			})
		}},
		"no pool":    {reason: reasons.InvalidSpec, text: "poolsize", arrange: func(w *world) { w.patch("environments", "python", `{"spec":{"poolsize":0}}`) }},
		"unreadable": {reason: reasons.InvalidSpec, text: "cannot be read", arrange: func(w *world) { w.patch("functions", "hello", `{"spec":{"concurrency":"many"}}`) }},
		"build":      {reason: reasons.PackageNotBuilt, text: "failed", arrange: func(w *world) { w.patch("packages", "code", `{"status":{"buildstatus":"failed"}}`) }},
		"Secret": {reason: reasons.InputMissing, text: "Secret key", arrange: func(w *world) {
			w.patch("functions", "hello", `{"spec":{"secrets":[{"namespace":"team","name":"key"}]}}`)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.addFunction("")
				c.arrange(w)
				began := time.Now()
				cause := w.addRouter().begin().refusal()
				assert.Equal(t, obstacleGrace, time.Since(began))
				assert.Equal(t, c.reason, cause.Reason)
				assert.Contains(t, cause.Message, c.text)
				assert.Contains(t, w.reasons(), c.reason)
			})
		})
	}
}

func TestAFunctionThatArrivesAfterItsCallIsServed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		_, address := w.addPoolPod()
		c := w.addRouter().begin()
		pass(time.Second)
		w.addFunction(`,"configmaps":[{"namespace":"team","name":"options"}]`)
		w.create("configmaps", "options", `{}`)
		assert.Equal(t, address, c.end())
		assert.Empty(t, w.reasons())
	})
}

func TestAPodThatWaitsForANodeIsWaitedFor(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		w.addPoolPod(func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodPending} })
		c := w.addRouter().begin()
		pass(50 * time.Second)
		assert.True(t, c.isWaiting())
	})
}

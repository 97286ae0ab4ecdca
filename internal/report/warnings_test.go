package report

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
)

var unserved = Warning{About: corev1.ObjectReference{Namespace: "a", Name: "nightly"}, Reason: "NotServed", Message: "100% unserved"}

func TestAWarningIsRepeatedOnlyBeforeItsEventExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := record.NewFakeRecorder(10)
		warnings := Warnings{Reporter: Reporter{Recorder: recorder}}
		warnings.Set(t.Context(), "a", unserved)
		assert.Equal(t, "Warning NotServed 100% unserved", <-recorder.Events)

		time.Sleep(repeatAfter - time.Second)
		warnings.Set(t.Context(), "b")
		warnings.Set(t.Context(), "a", unserved)
		assert.Empty(t, recorder.Events)

		time.Sleep(time.Second)
		warnings.Set(t.Context(), "a", unserved)
		assert.Len(t, recorder.Events, 1)

		warnings.Set(t.Context(), "a")
		warnings.Set(t.Context(), "a", unserved)
		assert.Len(t, recorder.Events, 2, "a fault that comes back is news")
	})
}

func TestRemindersLeadThroughTheDelayAndEachBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var next time.Duration
		recorder := record.NewFakeRecorder(100)
		warnings := Warnings{Reporter: Reporter{Recorder: recorder}, Delay: 5 * time.Second, Remind: func(_ string, after time.Duration) { next = after }}
		current := []Warning{unserved}
		for i := range burst + 1 {
			current = append(current, Warning{Message: fmt.Sprint(i)})
		}
		warnings.Inherit("a", unserved)
		for _, want := range []struct {
			events int
			next   time.Duration
		}{{0, warnings.Delay}, {burst, burstPause}, {burst + 1, repeatAfter - warnings.Delay - burstPause}} {
			assert.Len(t, warnings.Set(t.Context(), "a", current...), want.events+1, "with the inherited one")
			assert.Len(t, recorder.Events, want.events)
			assert.Equal(t, want.next, next)
			time.Sleep(next)
		}
	})
}

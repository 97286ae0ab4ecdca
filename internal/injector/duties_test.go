package injector

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"nswatcher/internal/settings"
)

func TestOneReplicaPerformsADutyAndRetriesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: "first"}})
		live := settings.NewLive(settings.Default())
		var replicas sync.WaitGroup
		start := func(pod string, calls *atomic.Int32) context.CancelFunc {
			ctx, stop := context.WithCancel(t.Context())
			duty := func(ctx context.Context, _ *rest.Config, _ string, _ settings.Settings) error {
				if calls.Add(1) == 1 {
					return errors.New("a passing fault")
				}
				<-ctx.Done()
				return nil
			}
			replicas.Go(func() { (&injector{client: client, namespace: "faas", pod: pod, live: live}).lead(ctx, []Duty{duty}) })
			time.Sleep(10 * time.Second)
			return stop
		}
		var first, second atomic.Int32
		stopFirst, stopSecond := start("first", &first), start("second", &second)
		assert.Equal(t, []int32{2, 0}, []int32{first.Load(), second.Load()})

		stopFirst()
		time.Sleep(10 * time.Second)
		assert.Equal(t, []int32{2, 2}, []int32{first.Load(), second.Load()})

		changed := settings.Default()
		changed.Selector = "a=b"
		live.Set(changed)
		synctest.Wait()
		assert.Equal(t, []int32{2, 3}, []int32{first.Load(), second.Load()}, "new settings start the duty anew")

		stopSecond()
		replicas.Wait()
	})
}

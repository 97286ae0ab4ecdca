package apifilter

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

func TestAnIdleFunctionIsSetUpWithoutAPod(t *testing.T) {
	for function, isIdle := range map[string]bool{"idle": true, "called": false} {
		t.Run(function, func(t *testing.T) {
			ended := make(chan struct{})
			client := clientThrough(t, func(w http.ResponseWriter, r *http.Request) {
				var reply runtime.Object = &appsv1.Deployment{}
				if r.Method == http.MethodPost {
					reply = peekObject(r)
				}
				w.Header().Set("Content-Type", runtime.ContentTypeJSON)
				assert.NoError(t, json.NewEncoder(w).Encode(reply))
			}, LeaveIdle(t.Context(), "a", func(uid types.UID) (func(), bool) { return func() { close(ended) }, uid == "idle" }))
			deployments := client.AppsV1().Deployments("a")
			meta := metav1.ObjectMeta{Name: "newdeploy-f", Labels: map[string]string{functionUIDLabel: function}}
			isAvailable := func() bool {
				deployment, err := deployments.Get(t.Context(), meta.Name, metav1.GetOptions{})
				require.NoError(t, err)
				return deployment.Status.AvailableReplicas > 0
			}

			created, err := deployments.Create(t.Context(), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}}, metav1.CreateOptions{})
			require.NoError(t, err)
			assert.Equal(t, isIdle, *created.Spec.Replicas == 0)
			assert.Equal(t, isIdle, isAvailable(), "the executor's wait for a pod")
			assert.False(t, isAvailable(), "any later look")
			if !isIdle {
				return
			}

			_, err = client.AutoscalingV2().HorizontalPodAutoscalers("a").Create(t.Context(), &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: meta}, metav1.CreateOptions{})
			require.NoError(t, err)
			select {
			case <-ended:
			case <-time.After(setUpTimeout / 2):
				t.Fatal("the autoscaler did not end the set-up")
			}
		})
	}
}

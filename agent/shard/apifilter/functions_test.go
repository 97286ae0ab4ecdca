package apifilter

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestAServingFunctionIsUpdatedAndNotRecreated(t *testing.T) {
	for name, test := range map[string]struct {
		replicas      int32
		refusesUpdate bool
		want          []string
	}{
		"serving":        {replicas: 3, want: []string{"PUT deployments with 3"}},
		"a new selector": {replicas: 3, refusesUpdate: true, want: []string{"PUT deployments with 3", "DELETE deployments", "POST deployments with 1"}},
		"not serving":    {want: []string{"DELETE deployments", "DELETE services", "GET deployments", "POST deployments with 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			requests := make(chan string, 10)
			client := clientThrough(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", runtime.ContentTypeJSON)
				collection := r.URL.Path
				if r.Method != http.MethodPost {
					collection = path.Dir(collection)
				}
				request := r.Method + " " + path.Base(collection)
				deployment, isSent := peekObject(r).(*appsv1.Deployment)
				if isSent {
					request += fmt.Sprint(" with ", *deployment.Spec.Replicas)
				}
				requests <- request
				switch {
				case r.Method == http.MethodGet:
					w.WriteHeader(http.StatusNotFound)
				case r.Method == http.MethodPut && test.refusesUpdate:
					w.WriteHeader(http.StatusUnprocessableEntity)
				case isSent:
					assert.NoError(t, json.NewEncoder(w).Encode(deployment))
				}
			}, KeepFunctions(t.Context(), "a", func(string) int32 { return test.replicas }))

			deployments, meta := client.AppsV1().Deployments("a"), metav1.ObjectMeta{Name: "newdeploy-f"}
			require.NoError(t, deployments.Delete(t.Context(), meta.Name, metav1.DeleteOptions{}))
			require.NoError(t, client.CoreV1().Services("a").Delete(t.Context(), meta.Name, metav1.DeleteOptions{}))
			_, err := deployments.Get(t.Context(), meta.Name, metav1.GetOptions{})
			require.True(t, apierrors.IsNotFound(err), "the executor would adopt it: %v", err)
			created, err := deployments.Create(t.Context(), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}}, metav1.CreateOptions{})
			require.NoError(t, err)
			assert.Equal(t, meta.Name, created.Name)

			close(requests)
			var sent []string
			for request := range requests {
				sent = append(sent, request)
			}
			assert.Equal(t, test.want, sent)
		})
	}
}

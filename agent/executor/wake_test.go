package executor

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
)

func addressRequest(uid string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"metadata":{"uid":"`+uid+`"}}`))
}

func TestAFunctionThatARouterWaitsForDoesNotStayIdle(t *testing.T) {
	wanted := newWantedFunctions()
	request := addressRequest("called")
	done := wanted.want(request)
	body, err := io.ReadAll(request.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), "called", "the shard still gets the body")

	keepIdle := wanted.keepIdle(map[types.UID]bool{"called": true, "idle": true})
	for function, expected := range map[types.UID]bool{"called": false, "idle": true, "new": false} {
		end, idle := keepIdle(function)
		if assert.Equal(t, expected, idle, function) && idle {
			end()
		}
	}
	done()
	_, idle := keepIdle("idle")
	assert.False(t, idle, "a Deployment that is created again is for a call")
	assert.Empty(t, wanted.waiting)
}

func TestACallWaitsUntilItsFunctionIsSetUpAsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wanted := newWantedFunctions()
		end, _ := wanted.keepIdle(map[types.UID]bool{"f": true})("f")
		var passed atomic.Bool
		go func() {
			wanted.want(addressRequest("f"))()
			passed.Store(true)
		}()
		synctest.Wait()
		assert.False(t, passed.Load())
		end()
		synctest.Wait()
		assert.True(t, passed.Load())
	})
}

func TestOnlyFunctionsWithoutPodsAreIdle(t *testing.T) {
	const running, atZero, fresh, kept = "0-running-0123456789", "0-at-zero-0123456789", "0-is-new-0123456789", "0-is-kept-0123456789"
	var functions []*fission.Function
	for _, uid := range []types.UID{running, atZero, fresh, kept} {
		function := &fission.Function{ObjectMeta: metav1.ObjectMeta{UID: uid}}
		function.Spec.Invoke.Execution.ExecutorType = "newdeploy"
		functions = append(functions, function)
	}
	functions[3].Spec.Invoke.Execution.MinScale = 1
	deployment := func(uid string, replicas int32) *appsv1.Deployment {
		return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "newdeploy-f-a-" + suffixOf(uid)}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}
	}
	deployments := []*appsv1.Deployment{deployment(running, 1), deployment(atZero, 0), deployment(kept, 0)}
	assert.Equal(t, map[types.UID]bool{atZero: true}, idleFunctions(functions, deployments, false))
	assert.Equal(t, map[types.UID]bool{atZero: true, fresh: true}, idleFunctions(functions[1:], deployments[1:], true))
}

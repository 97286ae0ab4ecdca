package fission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/mirror"
)

func TestANewComponentWithAKnownLabelIsNotTakenForTheOldOne(t *testing.T) {
	deployment := func(svc, account string) *appsv1.Deployment {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: account, Labels: map[string]string{SvcLabel: svc}}}
		d.Spec.Template.Spec.ServiceAccountName = account
		return d
	}
	client := fake.NewSimpleClientset(deployment("mqtrigger", "fission-statestore-mqt"), deployment("timer", "fission-timer"))
	deployments := client.AppsV1().Deployments("")
	install := Install{mirror.New(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListFunc: func(options metav1.ListOptions) (runtime.Object, error) {
			return deployments.List(t.Context(), options)
		},
		WatchFunc: func(options metav1.ListOptions) (watch.Interface, error) {
			return deployments.Watch(t.Context(), options)
		},
	}, client), &appsv1.Deployment{}, nil)}
	go install.Run(t.Context())
	require.True(t, mirror.AwaitSync(t.Context(), install))

	assert.Equal(t, []Component{Executor, Router, Timer}, install.Components())
}

package fission

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metadatafake "k8s.io/client-go/metadata/fake"
)

func TestOnlyWhatATriggerOwnsIsRemoved(t *testing.T) {
	deployment := func(namespace, name string, owners ...metav1.OwnerReference) *metav1.PartialObjectMetadata {
		return &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, OwnerReferences: owners},
		}
	}
	trigger := metav1.OwnerReference{APIVersion: "fission.io/v1", Kind: "MessageQueueTrigger"}
	scheme := metadatafake.NewTestScheme()
	require.NoError(t, metav1.AddMetaToScheme(scheme))
	client := metadatafake.NewSimpleMetadataClient(scheme,
		deployment("a", "connector", trigger), deployment("b", "neighbour", trigger), deployment("a", "users-own"),
		deployment("a", "function", metav1.OwnerReference{APIVersion: "fission.io/v1", Kind: "Function"}))

	for _, want := range [][]string{{"deployments/connector"}, nil} {
		removed, err := DeleteConnectors(t.Context(), client, "a")
		require.NoError(t, err)
		assert.Equal(t, want, removed)
	}
}

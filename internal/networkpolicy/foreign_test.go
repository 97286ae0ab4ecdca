package networkpolicy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

func TestTheChartLetsTheInjectorListEachForeignResource(t *testing.T) {
	template, err := os.ReadFile("../../charts/nswatcher/templates/network.yaml")
	require.NoError(t, err)
	for _, r := range foreignResources {
		assert.Regexp(t, `apiGroups: \[`+regexp.QuoteMeta(r.Group)+`\]\s+resources: \[.*\b`+r.Resource+`\b.*\]\s+verbs: \[list\]`, string(template))
	}
}

func TestForeignPoliciesAreFoundWhereTheirAPIIsInstalled(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, AdditiveLabel+"!=true", r.URL.Query().Get("labelSelector"))
		if r.URL.Path != "/apis/cilium.io/v2/ciliumnetworkpolicies" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList", "items": [{"metadata": {"namespace": "a", "name": "theirs"}}]}`)
	}))
	defer server.Close()
	found, err := FindForeign(t.Context(), metadata.NewForConfigOrDie(&rest.Config{Host: server.URL}))
	require.NoError(t, err)
	assert.Equal(t, Foreign{"a": "ciliumnetworkpolicies.cilium.io/theirs"}, found)
}

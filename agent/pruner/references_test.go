package pruner

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
)

func page(next, id string) string {
	return fmt.Sprintf(`{"apiVersion":"fission.io/v1","kind":"PackageList","metadata":{"resourceVersion":"7","continue":%q},
		"items":[{"metadata":{"name":"p"},"spec":{"deployment":{"url":%q}}}]}`, next, referenceTo(id).Deployment.URL)
}

// listWithSecondPage lists from an API server whose first page is sound.
func listWithSecondPage(t *testing.T, status int, body string) (sets.Set[fission.ArchiveName], error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/apis/fission.io/v1/packages", r.URL.Path, "the list spans all namespaces")
		assert.False(t, r.URL.Query().Has("resourceVersion"), "the list may not come from a stale cache")
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Get("continue") == "" {
			_, _ = io.WriteString(w, page("more", archiveID(1)))
			return
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	defer server.Close()
	client, err := fission.PackageArchives.Client(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	return listReferences(t.Context(), client)
}

func TestAllPagesAreRead(t *testing.T) {
	referenced, err := listWithSecondPage(t, http.StatusOK, page("", archiveID(2)))
	require.NoError(t, err)
	first, _ := onDisk("").nameOf(archiveID(1))
	second, _ := onDisk("").nameOf(archiveID(2))
	assert.Equal(t, sets.New(first, second), referenced)
}

func TestAPartialListIsNoList(t *testing.T) {
	whole := page("", archiveID(2))
	for name, second := range map[string]struct {
		status int
		body   string
	}{
		"expired":      {http.StatusGone, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`},
		"forbidden":    {http.StatusForbidden, ""},
		"cut short":    {http.StatusOK, whole[:len(whole)/2]},
		"empty":        {http.StatusOK, ""},
		"empty object": {http.StatusOK, "{}"},
		"a status":     {http.StatusOK, `{"apiVersion":"v1","kind":"Status","status":"Success"}`},
	} {
		referenced, err := listWithSecondPage(t, second.status, second.body)
		require.Error(t, err, name)
		assert.Nil(t, referenced, name)
	}
}

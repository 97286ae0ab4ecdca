package apifilter

import (
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAPoolThatTheNewExecutorAdoptsIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deletions := make(chan string, 10)
		server := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodDelete {
				deletions <- path.Base(r.URL.Path)
			}
		})
		filter := KeepPools(t.Context(), "a", func(name string) bool { return strings.HasPrefix(name, "current") })(server)
		send := func(method, name string) {
			filter.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, "/apis/apps/v1/namespaces/a/deployments"+name, nil))
		}
		for _, name := range []string{"/outdated", "/current-adopted", "/current-forgotten"} {
			send(http.MethodDelete, name)
		}
		send(http.MethodGet, "?watch=true")
		send(http.MethodGet, "/current-forgotten")
		send(http.MethodPut, "/current-adopted")
		send(http.MethodDelete, "/current-deleted-later")
		time.Sleep(2 * adoptionTimeout)
		synctest.Wait()

		close(deletions)
		var deleted []string
		for name := range deletions {
			deleted = append(deleted, name)
		}
		assert.Equal(t, []string{"outdated", "current-deleted-later", "current-forgotten"}, deleted)
	})
}

package executorclient

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACallFollowsTheLeaseToTheNextHolder(t *testing.T) {
	for name, first := range map[string]http.HandlerFunc{
		"the holder's node is lost":       func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"the holder is stopping":          func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"another pod has the holder's IP": func(w http.ResponseWriter, _ *http.Request) { w.Header().Del(PodHeader) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := clientOf(func(w http.ResponseWriter, r *http.Request) {
					if w.Header().Set(PodHeader, r.URL.Host); r.URL.Host == "first" {
						first(w, r)
						return
					}
					body, _ := io.ReadAll(r.Body)
					_, _ = io.WriteString(w, r.URL.Path+" "+string(body))
				})
				c.SetHolder(Holder{Address: "first", UID: "first"})
				time.AfterFunc(20*time.Second, func() { c.SetHolder(Holder{}) })
				time.AfterFunc(30*time.Second, func() { c.SetHolder(Holder{Address: "second", UID: "second"}) })

				began := time.Now()
				reply, err := c.Call(t.Context(), "a", "call", nil, []byte("body"))
				require.NoError(t, err)
				assert.Equal(t, "/ns/a/v2/call body", string(reply.Body))
				assert.Equal(t, 30*time.Second, time.Since(began))
			})
		})
	}
}

func TestAFinalRefusalIsNotRetriedAndOtherOnesNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path, "/full/") {
				w.Header().Set(FinalHeader, "MemoryBudgetExhausted")
			}
			http.Error(w, "no executor", http.StatusServiceUnavailable)
		})
		began := time.Now()
		reply, err := c.Call(t.Context(), "full", "call", nil, nil)
		require.NoError(t, err)
		assert.Equal(t, "MemoryBudgetExhausted", reply.Refusal)
		assert.Zero(t, time.Since(began))

		_, err = c.Call(t.Context(), "a", "call", nil, nil)
		require.ErrorContains(t, err, "no executor")
		assert.InDelta(t, unreachableTimeout, time.Since(began), float64(longestRetry))
	})
}

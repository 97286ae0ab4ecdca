package executor

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"nswatcher/internal/executorclient"
)

// contendedFor is how long after its last refusal a function still counts as being at its concurrency limit.
const contendedFor = time.Minute

// contention tells every router replica that one of them was refused a pod. The others may be keeping idle
// slots, and have no other way to learn that these are wanted.
type contention struct{ functions *cache.Expiring }

func (c contention) mark(reply *http.Response) error {
	function := reply.Request.Header.Get(executorclient.FunctionHeader)
	if function == "" {
		return nil
	}
	if reply.StatusCode == http.StatusTooManyRequests {
		c.functions.Set(function, struct{}{}, contendedFor)
	} else if _, contended := c.functions.Get(function); contended {
		reply.Header.Set(executorclient.ContendedHeader, "true")
	}
	return nil
}

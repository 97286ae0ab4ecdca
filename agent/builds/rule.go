package builds

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nswatcher/agent/shard/apifilter"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy"
)

// Rule follows the builds of one shard process, which has exited when ctx ends. The process updates a Package when its
// build begins and when it ends. The stamp goes into those updates, because a write of its own would make them conflict.
func (k *Keeper) Rule(ctx context.Context, namespace string) apifilter.Rule {
	packages := "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/packages/"
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPut || !strings.HasPrefix(r.URL.Path, packages) {
				next.ServeHTTP(w, r)
				return
			}
			update, err := readUpdate(r.Body)
			if err != nil {
				http.Error(w, "reading the Package: "+err.Error(), http.StatusBadRequest)
				return
			}
			last, current := stampOn(&update.Package), stampFor(&update.Package)
			if update.Status.Build != fission.BuildRunning {
				defer k.running.end(namespace, last.Run)
				update.forward(next, w, r, current)
				return
			}
			if current.Run = rand.Text(); last.Inputs == current.Inputs {
				current.Interruptions = last.Interruptions
			}
			k.running.begin(ctx, namespace, current.Run)
			reply := &proxy.StatusWriter{ResponseWriter: w}
			// The shard does not build unless it has had the whole reply. The proxy panics to abort one.
			isAccepted := false
			defer func() {
				if !isAccepted {
					k.running.end(namespace, current.Run)
				}
			}()
			update.forward(next, reply, r, current)
			isAccepted = reply.Status == http.StatusOK
		})
	}
}

// packageUpdate is the body of a request. whole has the fields that Package leaves out.
type packageUpdate struct {
	fission.Package
	whole unstructured.Unstructured
}

func readUpdate(from io.Reader) (u packageUpdate, _ error) {
	body, err := io.ReadAll(from)
	if err != nil {
		return u, err
	}
	if err := json.Unmarshal(body, &u.Package); err != nil {
		return u, err
	}
	return u, json.Unmarshal(body, &u.whole.Object)
}

func (u packageUpdate) forward(next http.Handler, w http.ResponseWriter, r *http.Request, s stamp) {
	annotations := u.whole.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[stampAnnotation] = s.String()
	u.whole.SetAnnotations(annotations)
	body, _ := json.Marshal(u.whole.Object) // It was decoded from JSON.
	r = r.Clone(r.Context())
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	next.ServeHTTP(w, r)
}

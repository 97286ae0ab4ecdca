package pruner

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/proxying"
)

const archivePath = "/v1/archive"

// Guard is a proxy for a storage service that has no authentication. It allows uploads, and downloads by an
// archive's id, which is random and appears only in the tenant's own Package. It refuses lists, deletions
// and any other id, because Fission would serve any file in its container.
func Guard(host sidecar.Host) http.Handler {
	storage := &url.URL{Scheme: "http", Host: storageAddress(host.Command)}
	return guard(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(storage) },
		Transport: &http.Transport{DisableCompression: true},
		ErrorLog:  proxying.DebugLog(),
	})
}

func guard(storage http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("id")
		// Any folder will do, because functions may still use archives below an earlier subDir.
		_, name := path.Split(id)
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		switch {
		case reads && r.URL.Path == "/healthz", r.Method == http.MethodPost && r.URL.Path == archivePath:
			r.URL.RawQuery = ""
		case reads && r.URL.Path == archivePath && uploadPattern.MatchString(name):
			// Rebuild the query, so that Fission reads exactly the id that was checked.
			r.URL.RawQuery = url.Values{"id": {id}}.Encode()
		default:
			http.Error(w, "nswatcher: tenants are isolated, so archives can only be uploaded, or downloaded by their id", http.StatusForbidden)
			return
		}
		storage.ServeHTTP(w, r)
	})
}

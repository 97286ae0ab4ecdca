package pruner

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"

	"nswatcher/internal/proxy"
)

const archivePath = "/v1/archive"

func forwardTo(address string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
		Transport: &http.Transport{DisableCompression: true},
		ErrorLog:  proxy.DebugLog(),
	}
}

// guard allows uploads, and downloads by an archive's id, which is random and appears only in the tenant's own Package.
// While tenants are isolated, only a port-forward may list and delete. It refuses any other id to
// everybody, because Fission would serve or delete any file in its container.
func guard(storage http.Handler, isIsolated func() bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("id")
		// Any folder will do, because functions may still use archives below an earlier subDir.
		_, name := path.Split(id)
		caller, _, _ := net.SplitHostPort(r.RemoteAddr)
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		listsOrDeletes := r.Method == http.MethodDelete || (reads && id == "")
		switch {
		case reads && r.URL.Path == "/healthz", r.Method == http.MethodPost && r.URL.Path == archivePath:
			r.URL.RawQuery = ""
		case r.URL.Path != archivePath || (!reads && r.Method != http.MethodDelete):
			http.Error(w, "nswatcher: the storage service has no such call", http.StatusForbidden)
			return
		case listsOrDeletes && isIsolated() && !proxy.IsPortForward(caller):
			http.Error(w, "nswatcher: tenants are isolated, so archives can be listed or deleted only through a port-forward", http.StatusForbidden)
			return
		case r.Method == http.MethodGet && id == "":
			r.URL.RawQuery = ""
		case uploadPattern.MatchString(name):
			// Rebuild the query, so that Fission reads exactly the id that was checked.
			r.URL.RawQuery = url.Values{"id": {id}}.Encode()
		default:
			http.Error(w, "nswatcher: that is not the id of an archive", http.StatusForbidden)
			return
		}
		storage.ServeHTTP(w, r)
	})
}

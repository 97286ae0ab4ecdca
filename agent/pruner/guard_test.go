package pruner

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheGuardPassesOnlyUploadsAndDownloadsByID(t *testing.T) {
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Seen", r.RequestURI+" "+r.Header.Get("X-File-Size")+" "+string(body))
	}))
	defer storage.Close()
	guarded := guard(forwardTo(storage.Listener.Addr().String()), func() bool { return true })
	const name = "0b9f3c1e-5a7d-4e2b-9c41-7d6e8f0a1b2c"
	const byID, inEarlierFolder = "/v1/archive?id=%2Ffission%2Ffission-functions%2F" + name, "/v1/archive?id=earlier%2F" + name
	// Each request maps to the target that the storage service sees, or to nothing.
	for request, passedAs := range map[string]string{
		"GET /healthz":              "/healthz",
		"POST /v1/archive":          "/v1/archive",
		"POST " + byID:              "/v1/archive",
		"GET " + byID:               byID,
		"HEAD " + byID:              byID,
		"GET " + inEarlierFolder:    inEarlierFolder,
		"GET " + byID + "&id=other": byID,

		"GET /v1/archive":                         "",
		"GET /v1/archive?id=":                     "",
		"GET /v1/archive/":                        "",
		"GET /v1/archive?x=1;id=" + name:          "",
		"GET /v1/archive?id=other&id=" + name:     "",
		"GET /v1/archive?id=/fission/notes.txt":   "",
		"GET /v1/archive?id=" + name + "/../file": "",
		"GET /healthz/../v1/archive":              "",
		"DELETE " + byID:                          "",
		"PUT " + byID:                             "",
	} {
		method, target, _ := strings.Cut(request, " ")
		sent, reply := httptest.NewRequest(method, target, strings.NewReader("code")), httptest.NewRecorder()
		sent.Header.Set("X-File-Size", "4")
		guarded.ServeHTTP(reply, sent)
		if passedAs == "" {
			assert.Equal(t, http.StatusForbidden, reply.Code, request)
			assert.Empty(t, reply.Header().Get("Seen"), request)
		} else {
			assert.Equal(t, passedAs+" 4 code", reply.Header().Get("Seen"), request)
		}
	}
}

func TestWhoMayListAndDeleteArchives(t *testing.T) {
	const archive, file = "/v1/archive?id=0b9f3c1e-5a7d-4e2b-9c41-7d6e8f0a1b2c", "/v1/archive?id=/etc/hosts"
	for _, c := range []struct {
		caller          string
		isIsolated, may bool
	}{{"192.0.2.1", true, false}, {"127.0.0.6", true, false}, {"127.0.0.1", true, true}, {"192.0.2.1", false, true}} {
		passes := func(method, target string) (passed bool) {
			request := httptest.NewRequest(method, target, nil)
			request.RemoteAddr = c.caller + ":40000"
			storage := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { passed = true })
			guard(storage, func() bool { return c.isIsolated }).ServeHTTP(httptest.NewRecorder(), request)
			return passed
		}
		assert.Equal(t, c.may, passes(http.MethodGet, archivePath), c)
		assert.Equal(t, c.may, passes(http.MethodDelete, archive), c)
		assert.False(t, passes(http.MethodGet, file), c)
		assert.False(t, passes(http.MethodDelete, file), c)
	}
}

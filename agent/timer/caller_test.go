package timer

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/proxy/delivery"
)

var someTerm = heartbeat.Term{Lease: "nswatcher-timer", UID: "uid", Transitions: 3}

// callOnce finds no router listening if handler is nil.
func callOnce(t *testing.T, object *timeTrigger, handler http.HandlerFunc) outcome {
	t.Helper()
	router := httptest.NewServer(handler)
	defer router.Close()
	if handler == nil {
		router.Close()
	}
	c, err := newCaller(router.URL)
	require.NoError(t, err)
	parsed, err := newTrigger(object, time.Time{})
	require.NoError(t, err)
	return c.call(t.Context(), someTerm, tick{trigger: parsed})
}

func TestWhatATickLooksLike(t *testing.T) {
	for want, c := range map[string]struct {
		namespace, subpath string
		method             *string
	}{
		"POST /fission-function/a/fn":             {},
		"PUT /fission-function/a/fn/":             {subpath: "/", method: new("PUT")},
		"GET /fission-function/a/fn/x%2Fy?q=a%20": {subpath: "/x%2Fy?q=a%20", method: new("")},
		"POST /fission-function/a/fn/x/y/":        {subpath: "//x/./y/"},
		"POST /fission-function/fn/x":             {namespace: "default", subpath: "/x"},
	} {
		object := newObject(cmp.Or(c.namespace, "a"), "tick", "@daily")
		object.Spec.Method, object.Spec.Subpath = c.method, c.subpath
		assert.Zero(t, callOnce(t, object, func(w http.ResponseWriter, r *http.Request) {
			namespace, _ := delivery.Receive(r)
			assert.Equal(t, object.Namespace, namespace)
			assert.Equal(t, want, r.Method+" "+r.URL.RequestURI())
			assert.Equal(t, "tick", r.Header.Get("X-Fission-Timer-Name"))
			assert.Equal(t, someTerm.String(), r.Header.Get(heartbeat.TermHeader))
			w.Header().Set(delivery.ResultHeader, string(delivery.Delivered))
		}))
	}
}

func TestOnlyACallThatNoFunctionHasHadIsRefused(t *testing.T) {
	answer := func(result delivery.Result, status int, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(delivery.ResultHeader, string(result))
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			w.WriteHeader(status)
		}
	}
	for name, c := range map[string]struct {
		router    http.HandlerFunc
		isRefused bool
		failure   string
	}{
		"no router":                   {nil, true, "cannot be reached"},
		"a refusal":                   {answer(delivery.Refused, 429), true, "429 Too Many Requests"},
		"a router without the bridge": {answer(delivery.Refused, 301, "Location", "/"), true, "301"},
		"a router that dies":          {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false, "may or may not"},
		"a missing function":          {answer(delivery.CannotRun, 404), false, "does not exist"},
		"a broken function":           {answer(delivery.CannotRun, 500), false, "did not start"},
		"the function's error":        {answer(delivery.Delivered, 503), false, "503 Service Unavailable"},
		"half a reply":                {answer(delivery.Delivered, 200, "Content-Length", "9"), false, "cut short"},
		"the function's redirect":     {answer(delivery.Delivered, 302, "Location", "/"), false, ""},
	} {
		result := callOnce(t, newObject("a", "tick", "@daily"), c.router)
		assert.Equal(t, c.isRefused, result.isRefused, name)
		assert.Contains(t, result.failure, c.failure, name)
		assert.Equal(t, c.failure == "", result.failure == "", name)
	}
}

package routerbridge

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/proxy/delivery"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/invoker"
	"nswatcher/routerbridge/routes"
)

const functionOfA = "/fission-function/a/fn"

func relayed(r *http.Request) { delivery.Address(r, "a") }

func fromConnector(r *http.Request) { r.Header.Set("KEDA-Source-Name", "trigger") }

// addNamesake gives the static namespace "default" a function whose path covers those of the namespace "a".
func (r rig) addNamesake() {
	r.table.SetNamespace("default", routes.Namespace{State: routes.Static})
	r.table.SetFunction("default", "a", "1")
}

// useUpRate leaves a namespace no call for the next hour.
func (r rig) useUpRate(namespace string) {
	r.setTenant(namespace, settings.Tenant{MaxCallsPerSecond: 1})
	empty := rate.NewLimiter(rate.Every(time.Hour), 1)
	empty.Allow()
	r.calls.of(namespace).rate.Store(empty)
}

func TestARelayedEventReachesOnlyItsOwnNamespace(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	r.addNamesake()
	r.serve("a", func(w http.ResponseWriter, request *http.Request) {
		assert.Empty(t, delivery.NamespaceOf(request))
		saying(request.URL.Path)(w, request)
	})
	require.Equal(t, "container", (<-send(t.Context(), "POST", r.url+functionOfA, "")).body)
	assert.Equal(t, functionOfA+" event", (<-send(t.Context(), "POST", r.url+functionOfA, " event", relayed)).body)
	assert.Equal(t, http.StatusNotFound, (<-send(t.Context(), "POST", r.url+"/fission-function/b/fn", "", relayed)).status)

	r.table.DeleteFunction("a", "fn")
	assert.Equal(t, http.StatusNotFound, (<-send(t.Context(), "POST", r.url+functionOfA, "", relayed)).status)
}

func TestTheReplyToARelayedEventSaysWhetherItMayBeConsumed(t *testing.T) {
	r := newRig(t, settings.Default().Routes)
	result := func() delivery.Result {
		return delivery.Result((<-send(t.Context(), "POST", r.url+functionOfA, "", relayed)).header.Get(delivery.ResultHeader))
	}
	for outcome, want := range map[invoker.Outcome]delivery.Result{
		invoker.Answered: delivery.Delivered, invoker.Unanswered: delivery.Delivered,
		invoker.CannotRun: delivery.CannotRun, invoker.Unreachable: delivery.CannotRun, invoker.Refused: delivery.Refused,
	} {
		r.functions.failures.Store("a", outcome)
		assert.Equal(t, want, result(), outcome)
	}
	r.functions.failures.Clear()
	r.setTenant("a", settings.Tenant{Suspended: true})
	assert.Equal(t, delivery.Refused, result(), "suspended")
	r.useUpRate("a")
	assert.Equal(t, delivery.Refused, result(), "at the rate limit")
	r.setTenant("a", settings.Tenant{})
	r.table.DeleteFunction("a", "fn")
	assert.Equal(t, delivery.CannotRun, result(), "a missing function")
	r.table.SetNamespace("a", routes.Namespace{State: routes.Withdrawn})
	assert.Equal(t, delivery.Refused, result(), "offboarding")
}

func TestAConnectorsCallIsHeldUntilItsFunctionCanHaveIt(t *testing.T) {
	for name, obstruct := range map[string]func(rig){
		"a suspension":       func(r rig) { r.setTenant("a", settings.Tenant{Suspended: true}) },
		"the rate limit":     func(r rig) { r.useUpRate("a") },
		"no executor":        func(r rig) { r.functions.failures.Store("a", invoker.Refused) },
		"a missing function": func(r rig) { r.table.DeleteFunction("a", "fn") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, settings.Default().Routes)
			r.addNamesake()
			obstruct(r)
			held := send(t.Context(), "POST", r.url+functionOfA, " message", fromConnector)
			r.awaitHeld(t, "a", 1)
			assert.Equal(t, "container", (<-send(t.Context(), "POST", r.url+"/fission-function/a", "", fromConnector)).body, "a connector in default")

			r.setTenant("a", settings.Tenant{})
			r.functions.failures.Clear()
			r.table.SetFunction("a", "fn", "2")
			assert.Equal(t, "a message", (<-held).body)
			r.awaitHeld(t, "a", 0)
		})
	}
}

func TestHoldingIsBoundedForEachNamespace(t *testing.T) {
	limits := settings.Default().Routes
	limits.MaxHeld = 1
	r := newRig(t, limits)
	r.setTenant("a", settings.Tenant{Suspended: true})
	impatient, leave := context.WithCancel(t.Context())
	defer leave()
	send(impatient, "POST", r.url+functionOfA, "", fromConnector)
	r.awaitHeld(t, "a", 1)

	assert.Equal(t, http.StatusServiceUnavailable, (<-send(t.Context(), "POST", r.url+functionOfA, "", fromConnector)).status)
	assert.Equal(t, "b", (<-send(t.Context(), "POST", r.url+"/fission-function/b/fn", "", fromConnector)).body)
	leave()
	r.awaitHeld(t, "a", 0)
}

func TestAMessageTooLargeToBufferIsHeldToo(t *testing.T) {
	r, message := newRig(t, settings.Default().Routes), strings.Repeat("x", maxHeldBody+1)
	r.useUpRate("a")
	held := send(t.Context(), "POST", r.url+functionOfA, message, fromConnector)
	r.awaitHeld(t, "a", 1)
	r.setTenant("a", settings.Tenant{})
	assert.Len(t, (<-held).body, len("a"+message))
}

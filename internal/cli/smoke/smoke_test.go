package smoke

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/cli/kubeflags"
)

func TestStepsAfterAFailureDoNotRun(t *testing.T) {
	var out strings.Builder
	err := runSteps(t.Context(), &out, 50*time.Millisecond, []step{
		{"first", func(context.Context) (string, error) { return "seen", nil }},
		{"second", func(ctx context.Context) (string, error) {
			return "", retry(ctx, func() error { return errors.New("the obstacle") })
		}},
		{"third", func(context.Context) (string, error) { t.Error("the third step ran"); return "", nil }},
	})
	require.EqualError(t, err, "step 2 of 3 failed")
	assert.Regexp(t, `^\[1/3\] first +PASS .* s\nseen\n\[2/3\] second +FAIL .* s\ngave up after 50ms\nthe obstacle\n\[3/3\] third +not run\nPASS=1 FAIL=2\n$`, out.String())
}

func TestOnlyRestartedAndMissingPodsAreDisturbed(t *testing.T) {
	before := podStates{"same": {"a", 1}, "restarted": {"b", 0}, "gone": {"c", 0}, "replaced": {"d", 0}}
	after := podStates{"same": {"a", 1}, "restarted": {"b", 1}, "replaced": {"e", 0}, "added": {"f", 0}}
	assert.Equal(t, []string{"gone", "replaced", "restarted"}, before.restarted(after))
}

func TestCallWaitsOnlyWhenThatCanHelp(t *testing.T) {
	for name, c := range map[string]struct {
		statuses    []int
		body, fault string
	}{
		"late route":    {statuses: []int{404, 503, 200}, body: greeting + "\n"},
		"another reply": {statuses: []int{200}, body: "welcome", fault: "does not contain"},
		"no token":      {statuses: []int{401}, fault: tokenEnv},
		"no permission": {statuses: []int{403}, fault: "services/proxy"},
	} {
		t.Run(name, func(t *testing.T) {
			statuses := make(chan int, len(c.statuses))
			for _, status := range c.statuses {
				statuses <- status
			}
			close(statuses) // a call too many gets the status 0, which panics
			router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.Equal(t, "/base/tenant/hello", r.URL.Path)
				assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
				w.WriteHeader(<-statuses)
				_, _ = io.WriteString(w, c.body)
			}))
			defer router.Close()
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()

			smoke := &test{options: options{namespace: "tenant", routerURL: router.URL + "/base/", token: "secret"}}
			client, request, err := smoke.functionRequest(ctx)
			require.NoError(t, err)
			var reply string
			err = retry(ctx, func() (err error) { reply, err = callOnce(client, request); return err })

			if c.fault == "" {
				require.NoError(t, err)
				assert.Equal(t, "HTTP 200 - hello from layer1", reply)
			} else {
				require.ErrorContains(t, err, c.fault)
			}
		})
	}
}

func TestBadFlagsAreRefusedBeforeConnecting(t *testing.T) {
	for _, flag := range []string{"--namespace=Not/A_Name", "--image=", "--timeout=0s", "--router-url=router:80"} {
		cmd := Command(kubeflags.New())
		cmd.SetArgs([]string{flag, "--kubeconfig", t.TempDir() + "/absent"})
		cmd.SilenceUsage, cmd.SilenceErrors = true, true
		name, _, _ := strings.Cut(flag, "=")
		assert.ErrorContains(t, cmd.Execute(), name)
	}
}

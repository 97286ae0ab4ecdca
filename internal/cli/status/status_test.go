package status

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/cli/health"
	"nswatcher/internal/cli/kubeflags"
)

const traceID = "0123456789abcdef0123456789abcdef"

var (
	now      = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	selector = labels.Set{"team": "functions"}
	reader   = &cluster{selector: selector}
)

func namespace(name string, set labels.Set, conditions ...condition.Condition) *corev1.Namespace {
	for i := range conditions {
		conditions[i].LastTransitionTime = metav1.NewTime(now.Add(-90 * time.Second))
	}
	return &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set, CreationTimestamp: metav1.NewTime(now.Add(-5 * time.Hour))},
		Status:     corev1.NamespaceStatus{Conditions: conditions},
	}
}

func served(name string) *corev1.Namespace {
	return namespace(name, selector,
		condition.True(condition.Ready, "Ready", "Served."), condition.True(condition.Provisioned, "Provisioned", "Done. Trace "+traceID+"."))
}

func printed(t *testing.T, format string, rows []row) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, (&printer{out: &out, format: format, now: func() time.Time { return now }}).list(rows, nil))
	return out.String()
}

func TestTableTellsEachState(t *testing.T) {
	dying := served("dying")
	dying.DeletionTimestamp = &metav1.Time{Time: now.Add(-time.Second)}
	suspended := condition.False(condition.Routed, "Suspended", "")
	rows := reader.rows([]*corev1.Namespace{
		served("served"), dying, namespace("fresh", selector), namespace("stranger", labels.Set{"team": "other"}),
		namespace("leaving", nil, condition.False(condition.Provisioned, "Offboarding", "")),
		namespace("paused", selector, suspended),
		namespace("paused-too", selector, suspended, condition.False(condition.Provisioned, "Denied", "")),
		namespace("static", selector, condition.True(condition.Ready, "Ready", ""), condition.True(condition.Routed, "", "Fission's own router serves it.")),
	}, nil, details{
		triggers: map[string]int{"served": 12},
		calls:    map[string]usage.Calls{"served": {Total: 900, Errors: 8, InFlight: 7}},
		shards: map[string][]shardRow{"served": {
			{"router", "router-1", usage.Serving, 10 << 20}, {"router", "router-2", usage.Serving, 11 << 20}, {"executor", "executor-1", usage.Failing, 20 << 20},
		}},
	})

	assert.Equal(t, `NAMESPACE    READY     REASON             AGE   TRIGGERS   SHARDS                     CALLS       ERRORS      IN-FLIGHT   MEMORY   REFUSED-TRIGGERS   FAILING-FUNCTIONS
dying        False     Terminating        90s   0          <none>                     0           0           0           0Mi      <none>             <unknown>
fresh        Unknown   Pending            5h    0          <none>                     0           0           0           0Mi      <none>             <unknown>
leaving      False     Offboarding        90s   0          <none>                     0           0           0           0Mi      <none>             <unknown>
paused       False     Suspended          90s   0          <none>                     0           0           0           0Mi      <unknown>          <unknown>
paused-too   False     Denied,Suspended   90s   0          <none>                     0           0           0           0Mi      <unknown>          <unknown>
served       True      Ready              90s   12         executor(failing),router   900         8           7           41Mi     <none>             <unknown>
static       True      Ready              90s   0          <none>                     <unknown>   <unknown>   <unknown>   0Mi      <none>             <unknown>
`, printed(t, formatTable, rows))
}

func TestWhatWasNotReadIsUnknownAndNotZero(t *testing.T) {
	rows := reader.rows([]*corev1.Namespace{served("a")}, nil, details{})

	assert.Regexp(t, `a +True +Ready +90s +(<unknown> +){6}<none> +(<unknown> +){2}90s +`+traceID+` +Served\.\n$`, printed(t, formatWide, rows))
	assert.Contains(t, printed(t, formatJSON, rows), `"triggers": null`)
	assert.Contains(t, printed(t, formatYAML, rows), "shards: null")
}

func TestAMessageCannotControlTheTerminal(t *testing.T) {
	blocked := namespace("a", selector, condition.False(condition.Ready, "Denied", "one\n\x1b[2Jtwo"))

	assert.Regexp(t, ` one  \[2Jtwo\n$`, printed(t, formatWide, reader.rows([]*corev1.Namespace{blocked}, nil, details{})))
}

func TestNoRowsIsAnEmptyList(t *testing.T) {
	assert.JSONEq(t, `{"items": []}`, printed(t, formatJSON, nil))
	assert.Empty(t, printed(t, formatTable, nil))
}

func TestAWatchPrintsOnlyChanges(t *testing.T) {
	var out strings.Builder
	table, shown := &printer{out: &out, format: formatTable, now: func() time.Time { return now }}, history{}
	for _, namespaces := range [][]*corev1.Namespace{
		nil,
		{namespace("a", selector), served("b")},
		{namespace("a", selector), served("b"), served("unasked")},
		{served("a"), served("b")},
		{served("a")},
	} {
		require.NoError(t, table.stream(shown.changes(reader.rows(namespaces, []string{"a", "b"}, details{}), now)))
	}

	assert.Equal(t, `NAMESPACE   READY     REASON    AGE   TRIGGERS    SHARDS      CALLS       ERRORS      IN-FLIGHT   MEMORY      REFUSED-TRIGGERS   FAILING-FUNCTIONS
a           Unknown   Pending   5h    <unknown>   <unknown>   <unknown>   <unknown>   <unknown>   <unknown>   <none>             <unknown>
b           True      Ready     90s   <unknown>   <unknown>   <unknown>   <unknown>   <unknown>   <unknown>   <none>             <unknown>
a           True      Ready     90s   <unknown>   <unknown>   <unknown>   <unknown>   <unknown>   <unknown>   <none>             <unknown>
b           False     Gone      90s   0           <none>      <unknown>   <unknown>   <unknown>   0Mi         <none>             <none>
`, out.String())
}

func TestAWatchDoesNotPrintARowForEachCall(t *testing.T) {
	shown := history{}
	for i, want := range []int{1, 0} {
		more := details{
			calls:  map[string]usage.Calls{"a": {Total: int64(i)}},
			shards: map[string][]shardRow{"a": {{"executor", "executor-1", usage.Serving, int64(i)}}},
		}
		assert.Len(t, shown.changes(reader.rows([]*corev1.Namespace{served("a")}, nil, more), now), want)
	}
}

func TestAnUnknownFormatIsRefusedBeforeConnecting(t *testing.T) {
	cmd := Command(kubeflags.New())
	cmd.SetArgs([]string{"-o", "xml"})
	cmd.SilenceErrors, cmd.SilenceUsage = true, true

	assert.EqualError(t, cmd.ExecuteContext(t.Context()), `unknown output format "xml": use one of table, wide, json, yaml`)
}

func TestAgeOutlastsASuspension(t *testing.T) {
	paused := namespace("a", selector, condition.ForRecord(condition.Record{}), condition.False(condition.Ready, "Suspended", ""))
	paused.Status.Conditions[1].LastTransitionTime = metav1.NewTime(now.Add(-time.Second))

	assert.Regexp(t, `\na +False +Suspended +90s .* 1s `, printed(t, formatWide, reader.rows([]*corev1.Namespace{paused}, nil, details{})))
}

func TestANamespaceThatWasMadeStaticIsStillServed(t *testing.T) {
	for routed, want := range map[condition.Condition]string{
		condition.True(condition.Routed, "", ""):                 "True +ServedByHost",
		condition.False(condition.Routed, "RoutesWithdrawn", ""): "False +Offboarding", // It is leaving Fission 1.27.
	} {
		leaving := namespace("a", nil, routed, condition.False(condition.Provisioned, "Offboarding", ""), condition.False(condition.Ready, "Offboarding", ""),
			condition.ForRecord(condition.Record{ServedByFission: true}))

		assert.Regexp(t, `\na +`+want, printed(t, formatTable, reader.rows([]*corev1.Namespace{leaving}, nil, details{})))
	}
}

func TestAWatchPrintsARowWhenAFunctionFailsAndNotWhenItScales(t *testing.T) {
	shown, failure := history{}, &health.Failure{Reason: "FetchFailed"}
	for _, step := range []struct {
		function health.Function
		rows     int
	}{
		{health.Function{State: health.Idle}, 1},
		{health.Function{State: health.Running, Pods: 2}, 0},
		{health.Function{State: health.Failing, LastFailure: failure}, 1},
		{health.Function{State: health.Failing, LastFailure: failure, Pods: 1}, 0},
		{health.Function{State: health.Running, LastFailure: failure}, 1},
	} {
		assert.Len(t, shown.changes([]row{{Name: "a", Functions: []health.Function{step.function}}}, now), step.rows, step.function)
	}
}

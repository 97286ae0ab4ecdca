package cli

import (
	"fmt"
	"slices"
	"strings"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
)

// Recorder is a warm function that keeps its calls.
type Recorder struct {
	User
	FunctionName string
}

func (c User) CreateRecorder() Recorder {
	c.t.Helper()
	c.CreateEnvironment(0)
	function := c.CreateFunction("recorder", lab.Record, "--executortype", "newdeploy", "--minscale", "1")
	lab.WaitForwarded(c.t, c.FunctionPath(function), "recorded")
	return Recorder{c, function}
}

func (r Recorder) CallsThat(wanted func(echo.Request) bool) []echo.Request {
	return slices.DeleteFunc(r.Calls(r.FunctionName), func(call echo.Request) bool { return !wanted(call) })
}

func (r Recorder) WaitCalls(atLeast int, wanted func(echo.Request) bool) []echo.Request {
	r.t.Helper()
	var calls []echo.Request
	lab.Eventually(r.t, fmt.Sprintf("%d calls", atLeast), func() error {
		if calls = r.CallsThat(wanted); len(calls) < atLeast {
			return fmt.Errorf("there were %d", len(calls))
		}
		return nil
	})
	return calls
}

func IsTick(call echo.Request) bool { return call.Header.Get("X-Fission-Timer-Name") != "" }

func About(text string) func(echo.Request) bool {
	return func(call echo.Request) bool { return strings.Contains(call.Body, text) }
}

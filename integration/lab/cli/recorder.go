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

// CreateRecorder returns once the function has answered.
func (c User) CreateRecorder() Recorder {
	c.t.Helper()
	c.CreateEnvironment(0)
	function := c.CreateFunction("recorder", lab.Record, "--executortype", "newdeploy", "--minscale", "1")
	lab.WaitForwarded(c.t, c.FunctionPath(function), "recorded")
	return Recorder{c, function}
}

// CallsThat lists the matching calls so far.
func (r Recorder) CallsThat(wanted func(echo.Request) bool) []echo.Request {
	return slices.DeleteFunc(r.Calls(r.FunctionName), func(call echo.Request) bool { return !wanted(call) })
}

// WaitCalls waits for so many matching calls, and returns all of them.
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

// IsTick matches the calls of a timer.
func IsTick(call echo.Request) bool { return call.Header.Get("X-Fission-Timer-Name") != "" }

// About matches the calls whose body holds the text.
func About(text string) func(echo.Request) bool {
	return func(call echo.Request) bool { return strings.Contains(call.Body, text) }
}

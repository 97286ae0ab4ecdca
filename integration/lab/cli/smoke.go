package cli

import (
	"testing"

	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// Smoke runs the five steps with the lab's environment image.
func Smoke(t *testing.T, binary string, flags ...string) lab.Result {
	t.Helper()
	return lab.Try(t, append([]string{binary, "smoke", "--image", lab.EnvImage, "--code", "hello from layer1"}, flags...)...)
}

// RequireFiveOfFive requires that every step of Smoke has passed.
func RequireFiveOfFive(t *testing.T, result lab.Result) {
	t.Helper()
	require.Zero(t, result.ExitCode, result.String())
	require.Contains(t, result.Stdout, "\nHTTP 200 - hello from layer1\nPASS=5 FAIL=0\n")
}

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const commandTimeout = 10 * time.Minute

// Command runs a program with no shell. kubectl, helm, fission, nswatcher and promtool are on the PATH.
type Command struct {
	Args  []string
	Stdin string
	Dir   string
	// Env is added to the test's own environment.
	Env []string
}

// Result is what a program printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

func (r Result) String() string { return r.Stdout + r.Stderr }

func (c Command) execute() (Result, error) {
	ctx, cancel := context.WithTimeout(background, commandTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	cmd.Dir, cmd.Env = c.Dir, append(os.Environ(), c.Env...)
	err := cmd.Run()
	result := Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(c.Args, " "), err, result)
	}
	return result, err
}

// Try runs the command and leaves its exit status to the caller.
func (c Command) Try(t testing.TB) Result {
	t.Helper()
	result, err := c.execute()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	return result
}

// Run requires the command to succeed, and returns its standard output.
func (c Command) Run(t testing.TB) string {
	t.Helper()
	result, err := c.execute()
	require.NoError(t, err)
	return result.Stdout
}

// Run requires a program to succeed, and returns its standard output.
func Run(t testing.TB, args ...string) string {
	t.Helper()
	return Command{Args: args}.Run(t)
}

// Try runs a program and leaves its exit status to the caller.
func Try(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{Args: args}.Try(t)
}

// Apply applies a manifest, and deletes its objects when the test ends.
func Apply(t testing.TB, manifest string) {
	t.Helper()
	t.Cleanup(func() {
		Command{Args: []string{"kubectl", "delete", "--ignore-not-found", "--wait=false", "-f", "-"}, Stdin: manifest}.Try(t)
	})
	Command{Args: []string{"kubectl", "apply", "-f", "-"}, Stdin: manifest}.Run(t)
}

func run(args ...string) error {
	_, err := Command{Args: args}.execute()
	return err
}

func cluster(args ...string) error {
	return run(append([]string{Path("integration/cluster")}, args...)...)
}

// Kubectl runs kubectl in Fission's namespace.
func Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return Run(t, append([]string{"kubectl", "--namespace", FissionNamespace()}, args...)...)
}

// Kubectl runs kubectl in this namespace.
func (n *Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	return Run(n.t, append([]string{"kubectl", "--namespace", n.Name}, args...)...)
}

// Package setup tests the scripts that set the lab up, with stand-ins for micromamba and Go.
package setup

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// standIn acts as micromamba and as the compiler. It refuses a directory that is not empty, as micromamba does.
// $FAULT is run when half of its output is there.
const standIn = `#!/bin/bash
until [[ $1 == -p || $1 == -o ]]; do shift; done
echo "$2" >>"$CALLS"
[[ ! -d $2 || -z $(ls -A "$2") ]] || { echo "not empty"; exit 1; }
mkdir -p "$2/bin"
echo half | tee "$2/bin/helm" >"$2/kafka"
eval "$FAULT"
echo whole | tee "$2/bin/helm" >"$2/kafka"
`

// machine is a copy of the scripts, with empty directories of its own.
type machine struct {
	t   *testing.T
	dir string
}

func newMachine(t *testing.T) machine {
	m := machine{t, t.TempDir()}
	for _, dir := range []string{"integration/tools/kafka", "path"} {
		require.NoError(t, os.MkdirAll(filepath.Join(m.dir, dir), 0o755))
	}
	files := map[string][]byte{"path/micromamba": []byte(standIn), "path/go": []byte(standIn), "integration/tools/kafka/go.mod": nil, "go.mod": []byte("go 1.99")}
	for _, script := range []string{"env.sh", "install", "build", "preflight", "cluster"} {
		text, err := os.ReadFile("../" + script)
		require.NoError(t, err)
		files["integration/"+script] = text
	}
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(m.dir, name), content, 0o755))
	}
	return m
}

func (m machine) run(script, fault string) (string, error) {
	command := exec.CommandContext(m.t.Context(), "setsid", "--wait", "bash", "-ec", script)
	command.Dir = filepath.Join(m.dir, "integration")
	command.Env = []string{
		"PATH=" + m.dir + "/path:/usr/bin:/bin", "CLUSTER_TOOLS=" + m.dir + "/tools", "CLUSTER_DIR=" + m.dir + "/cluster",
		"CALLS=" + m.dir + "/calls", "FAULT=" + fault,
	}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (m machine) succeed(script string) string {
	m.t.Helper()
	output, err := m.run(script, "")
	require.NoError(m.t, err, output)
	return output
}

func (m machine) calls() int { return strings.Count(m.succeed(`cat "$CALLS"`), "\n") }

// steps maps each kind of step to the command that prints what it has made.
var steps = map[string]string{"./install helm": `cat "$CLUSTER_TOOLS/bin/helm"`, "./build kafka": "cat ../bin/kafka"}

func TestStepsWorkInAnyOrderAndOnlyOnce(t *testing.T) {
	for _, order := range []string{"./install helm; ./build kafka", "./build kafka; ./install helm"} {
		m := newMachine(t)
		m.succeed(order + "; " + order)
		assert.Equal(t, len(steps), m.calls(), order)
		for _, show := range steps {
			assert.Equal(t, "whole\n", m.succeed(show), order)
		}
	}
}

func TestAnInterruptedStepIsDoneAgain(t *testing.T) {
	for step, show := range steps {
		m := newMachine(t)
		_, err := m.run(step, "kill -9 0")
		require.Error(t, err)
		m.succeed(step)
		assert.Equal(t, "whole\n", m.succeed(show), step)
	}
}

func TestTwoRunsAtOnceTakeTurns(t *testing.T) {
	for step, show := range steps {
		m := newMachine(t)
		var runs sync.WaitGroup
		for range 2 {
			runs.Go(func() {
				output, err := m.run(step+" 2>/dev/null; "+show, "sleep 0.2")
				assert.NoError(t, err)
				assert.Equal(t, "whole\n", output, step)
			})
		}
		runs.Wait()
		assert.Equal(t, 1, m.calls(), step)
	}
}

func TestAFailedStepSaysWhyAndWhatToDo(t *testing.T) {
	for step := range steps {
		output, err := newMachine(t).run(step, "echo no space left; exit 1")
		require.Error(t, err)
		assert.Regexp(t, `no space left\n.* could not .*run this again\.\n$`, output)
	}
}

// The other step would never end, and its open output would keep this test waiting.
func TestAFailedStepStopsTheStepBesideIt(t *testing.T) {
	output, err := newMachine(t).run(`. ./env.sh; side_by_side 'sleep infinity; echo finished' './install helm'`, "exit 1")
	require.Error(t, err)
	assert.Contains(t, output, "micromamba could not install")
	assert.NotContains(t, output, "finished")
}

func TestACommandThatFailsInSilenceIsNamed(t *testing.T) {
	output, err := newMachine(t).run(`echo 'set -e; . ./env.sh; test -d /absent' >silent; bash silent`, "")
	require.Error(t, err)
	assert.Equal(t, "silent:1: failed: test -d /absent\n", output)
}

func TestPreflightNamesAllThatIsMissing(t *testing.T) {
	output, err := newMachine(t).run(`rm ../path/micromamba; echo 'exit 1' >../path/go; echo 'echo 2G' >../path/df; chmod +x ../path/df; ./preflight`, "")
	require.Error(t, err)
	if os.Geteuid() != 0 {
		assert.Contains(t, output, "needs root")
		return
	}
	for _, lack := range []string{"install Go 1.99", "micromamba is missing", "tools has less than 3 GB free", "cluster has less than 5 GB free"} {
		assert.Contains(t, output, lack)
	}
}

func TestAClusterThatCannotStartSaysSoAndCanBeTakenDown(t *testing.T) {
	m := newMachine(t)
	output, err := m.run(`printf '#!/bin/sh\necho no namespaces here; exit 1' >../path/unshare; chmod +x ../path/unshare; ./cluster up`, "")
	require.Error(t, err)
	if os.Geteuid() != 0 {
		assert.Contains(t, output, "needs root")
		return
	}
	assert.Contains(t, output, "no namespaces here")
	m.succeed("./cluster down; ./cluster down")
	assert.NoDirExists(t, m.dir+"/cluster")
}

package shared

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
)

// A private cluster's control plane cannot use the proxy, and some users may not forward ports.
func TestTheCommandsReachPodsByEitherWay(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	ns.AddQuietWatchTrigger()
	for _, way := range []string{"portforward", "proxy"} {
		user := ns.Name + "-" + way
		lab.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
  - {apiGroups: ["", apps, fission.io, coordination.k8s.io], resources: [namespaces, configmaps, pods, deployments, daemonsets, httptriggers, leases], verbs: [get, list]}
  - {apiGroups: ["", fission.io], resources: [events, services, functions, environments, packages], verbs: [list]}
  - {apiGroups: [""], resources: [pods/%[2]s], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[1]s}]
`, user, way))
		lab.Eventually(t, "the status through pods/"+way, func() error {
			if result := lab.Try(t, "nswatcher", "status", ns.Name, "-o", "json", "--as", user); result.Stderr != "" || !strings.Contains(result.Stdout, `"state": "serving"`) {
				return errors.New(result.String())
			}
			return nil
		})
		check.Run(t, ns.Name, "--as", user).One(t, "shards", "pass", "kubewatcher shard")
	}
}

type statusList struct {
	Items []struct {
		Name, Ready, Reason, Trace string
		Triggers                   *int
		Shards                     []struct{ Component, Pod, State string }
	}
}

func TestStatus(t *testing.T) {
	lab.Parallel(t)
	served, stranger := lab.Managed(t), lab.NewNamespace(t)
	served.Serve(lab.Function{})
	served.AddQuietWatchTrigger()
	blocked, _ := blockOnboarding(t)

	t.Run("table", func(t *testing.T) {
		lab.Eventually(t, "both rows", func() error {
			return statusMatches(lab.Run(t, "nswatcher", "status", served.Name, blocked.Name),
				`^NAMESPACE +READY +REASON +AGE +TRIGGERS +SHARDS +CALLS +ERRORS +IN-FLIGHT +MEMORY +REFUSED-TRIGGERS +FAILING-FUNCTIONS$`,
				`^`+served.Name+` +True +Ready +\w+ +2 +kubewatcher +[1-9]\d* +0 +\d+ +[1-9]\d*Mi +<none> +<none>$`,
				`^`+blocked.Name+` +False +QuotaExceeded +\w+ +0 +<none> +0 +0 +0 +0Mi +<none> +<none>$`,
				`^`+served.Name+`/\w+ +Running +1/1 +<none>$`,
				`^CALLS and ERRORS .* The newest started \w+ ago\.$`,
				`^Capacity: .*kubewatcher [1-9]\d*Mi used, [1-9]\d*Mi free.* No namespace is waiting\.$`)
		})
		all := lab.Try(t, "nswatcher", "status")
		assert.Contains(t, all.Stdout, served.Name)
		assert.NotContains(t, all.Stdout, stranger.Name)
		assert.Empty(t, all.Stderr)
	})

	t.Run("json and yaml", func(t *testing.T) {
		var fromJSON, fromYAML statusList
		require.NoError(t, json.Unmarshal([]byte(lab.Run(t, "nswatcher", "status", served.Name, "-o", "json")), &fromJSON))
		require.NoError(t, yaml.Unmarshal([]byte(lab.Run(t, "nswatcher", "status", "-n", served.Name, "-o", "yaml")), &fromYAML))
		assert.Equal(t, fromJSON, fromYAML)
		require.Len(t, fromJSON.Items, 1)
		assert.Equal(t, served.OnboardingTrace(), fromJSON.Items[0].Trace)
		require.Len(t, fromJSON.Items[0].Shards, 1)
		assert.Equal(t, lab.ComponentPod(t, "kubewatcher").Name, fromJSON.Items[0].Shards[0].Pod)
	})

	t.Run("a namespace that is not managed", func(t *testing.T) {
		result := lab.Try(t, "nswatcher", "status", stranger.Name)
		assert.Equal(t, 1, result.ExitCode)
		assert.Contains(t, result.Stderr, "carry the label fission.io/managed=true")
	})

	t.Run("a user who may only list namespaces", func(t *testing.T) {
		user := lab.UniqueName(t)
		assert.Equal(t, 1, lab.Try(t, "nswatcher", "status", "--as", user, "--watch").ExitCode, "a refusal must end a watch")
		lab.Apply(t, lab.Run(t, "kubectl", "create", "clusterrole", user, "--verb=list", "--resource=namespaces", "--dry-run=client", "-o", "yaml")+
			"---\n"+lab.Run(t, "kubectl", "create", "clusterrolebinding", user, "--clusterrole", user, "--user", user, "--dry-run=client", "-o", "yaml"))
		lab.Eventually(t, "unknown counts", func() error {
			return statusMatches(lab.Try(t, "nswatcher", "status", served.Name, "--as", user).String(),
				`^`+served.Name+` +True +Ready +\w+ +<unknown> +<none> +<unknown>$`, `^Triggers are unknown: .*forbidden`)
		})
	})

	t.Run("as a kubectl plugin, with completion", func(t *testing.T) {
		dir := t.TempDir()
		for _, name := range []string{"kubectl-nswatcher", "kubectl_complete-nswatcher"} {
			require.NoError(t, os.Symlink(lab.Path("bin/nswatcher"), filepath.Join(dir, name)))
		}
		kubectl := func(args ...string) string {
			return lab.Command{Args: append([]string{"kubectl"}, args...), Env: []string{"PATH=" + dir + ":" + os.Getenv("PATH")}}.Run(t)
		}
		assert.Contains(t, kubectl("nswatcher", "status", "--kubeconfig", os.Getenv("KUBECONFIG")), served.Name)
		choices := strings.Fields(kubectl("__complete", "nswatcher", "status", blocked.Name, "status-"))
		assert.Contains(t, choices, served.Name)
		assert.NotContains(t, choices, blocked.Name)
		assert.NotContains(t, choices, stranger.Name)
	})
}

func TestStatusWatch(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	watch := exec.CommandContext(t.Context(), "nswatcher", "status", "--watch", ns.Name)
	watch.Stdout, watch.Stderr = output, output
	require.NoError(t, watch.Start())
	require.NoError(t, output.Close())
	waitRow := func(row string) {
		t.Helper()
		lab.Eventually(t, row, func() error { return statusMatches(lab.ReadFile(t, output.Name()), `^`+ns.Name+` +`+row) })
	}

	waitRow(`True +Ready +\w+ +0 `)
	ns.Deploy(lab.Function{Executor: "newdeploy"})
	waitRow(`True +Ready +\w+ +1 `)
	ns.Unlabel()
	waitRow(`False +Offboarding `)
	waitRow(`False +Gone `)

	require.NoError(t, watch.Process.Signal(os.Interrupt))
	require.NoError(t, watch.Wait())
	assert.Equal(t, 1, strings.Count(lab.ReadFile(t, output.Name()), "NAMESPACE"))
}

func statusMatches(output string, lines ...string) error {
	for _, line := range lines {
		if !regexp.MustCompile("(?m)" + line).MatchString(output) {
			return fmt.Errorf("no line matches %s in:\n%s", line, output)
		}
	}
	return nil
}

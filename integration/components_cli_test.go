package integration

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"nswatcher/integration/lab"
)

// fissionCLI is someone at work in one namespace with the stock CLI.
type fissionCLI struct {
	*lab.Namespace
	t *testing.T
	// prefix starts the name of all that is made, since tests share the static namespace.
	prefix string
	dir    string
	env    []string
}

func newFissionCLI(t *testing.T, ns *lab.Namespace) fissionCLI {
	c := fissionCLI{Namespace: ns, t: t, prefix: "c" + rand.String(5) + "-", dir: t.TempDir()}
	if !c.managed() {
		t.Cleanup(c.deleteOwnObjects)
	}
	return c
}

// inStaticAndManaged holds both kinds of namespace to the same steps and the same results.
func inStaticAndManaged(t *testing.T, scenario func(*testing.T, fissionCLI)) {
	t.Helper()
	lab.Parallel(t)
	for name, open := range map[string]func(testing.TB) *lab.Namespace{"static": lab.Static, "managed": lab.Managed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, newFissionCLI(t, open(t)))
		})
	}
}

func (c fissionCLI) managed() bool { return c.Name != lab.StaticNamespace }

func (c fissionCLI) named(name string) string { return c.prefix + name }

func (c fissionCLI) command(args ...string) lab.Command {
	return lab.Command{Args: slices.Concat([]string{"fission", "-n", c.Name}, args), Dir: c.dir, Env: c.env}
}

func (c fissionCLI) run(args ...string) string {
	c.t.Helper()
	return c.command(args...).Run(c.t)
}

// waitOutput repeats a command until it prints the text, and returns all that it printed.
func (c fissionCLI) waitOutput(text string, args ...string) string {
	c.t.Helper()
	var output string
	lab.Eventually(c.t, fmt.Sprintf("fission %v to print %q", args, text), func() error {
		if output = c.command(args...).Try(c.t).String(); !strings.Contains(output, text) {
			return fmt.Errorf("it printed %.1000q", output)
		}
		return nil
	})
	return output
}

// file returns the name of a new file in the working directory.
func (c fissionCLI) file(content string) string {
	c.t.Helper()
	name := rand.String(6)
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
	return name
}

// zipFile is a source archive with one file in it.
func (c fissionCLI) zipFile(content string) string {
	c.t.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	entry, err := writer.Create("source")
	require.NoError(c.t, err)
	_, err = entry.Write([]byte(content))
	require.NoError(c.t, err)
	require.NoError(c.t, writer.Close())
	return c.file(archive.String())
}

func (c fissionCLI) createEnvironment(poolSize int, flags ...string) string {
	c.t.Helper()
	name := c.named("env")
	c.run(slices.Concat([]string{"environment", "create", "--name", name, "--image", lab.EnvImage, "--graceperiod", "1", "--poolsize", fmt.Sprint(poolSize)}, flags)...)
	return name
}

// createFunction makes a function of the environment that createEnvironment made. One pod takes all its calls.
func (c fissionCLI) createFunction(name, code string, flags ...string) string {
	c.t.Helper()
	name = c.named(name)
	c.run(slices.Concat([]string{"function", "create", "--name", name, "--env", c.named("env"), "--code", c.file(code), "--requestsperpod", "100"}, flags)...)
	return name
}

func (c fissionCLI) functionPath(function string) string {
	return "/fission-function/" + c.Name + "/" + function
}

func (c fissionCLI) waitPods(selector string, count int) {
	c.t.Helper()
	lab.Eventually(c.t, fmt.Sprintf("%d pods with %s", count, selector), func() error {
		if pods := lab.Pods(c.t, c.Name, selector); len(pods) != count {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
}

// waitShard waits until a component has a shard for the namespace, and returns it.
func (c fissionCLI) waitShard(svc string) lab.Process {
	c.t.Helper()
	return c.waitShards(svc, 1)[0]
}

func (c fissionCLI) waitShards(svc string, count int) []lab.Process {
	c.t.Helper()
	var shards []lab.Process
	lab.Eventually(c.t, fmt.Sprintf("%d %s shards", count, svc), func() error {
		if shards = lab.Shards(c.t, lab.ComponentPod(c.t, svc), c.Name); len(shards) != count {
			return fmt.Errorf("there are %d", len(shards))
		}
		return nil
	})
	return shards
}

// waitObjects waits until the namespace has exactly so many objects that kubectl finds with the arguments.
func (c fissionCLI) waitObjects(count int, query ...string) {
	c.t.Helper()
	lab.Eventually(c.t, fmt.Sprintf("%d of %v", count, query), func() error {
		found := strings.Fields(lab.Run(c.t, slices.Concat([]string{"kubectl", "get", "-n", c.Name, "-o", "name", "--ignore-not-found"}, query)...))
		if len(found) != count {
			return fmt.Errorf("there are %v", found)
		}
		return nil
	})
}

func (c fissionCLI) deleteOwnObjects() {
	ctx := context.Background()
	for _, resource := range []string{
		"canaryconfigs", "httptriggers", "timetriggers", "kuberneteswatchtriggers", "messagequeuetriggers", "functions", "packages", "environments",
	} {
		objects := lab.Dynamic.Resource(fv1.SchemeGroupVersion.WithResource(resource)).Namespace(c.Name)
		list, err := objects.List(ctx, metav1.ListOptions{})
		require.NoError(c.t, err)
		for _, object := range list.Items {
			if strings.HasPrefix(object.GetName(), c.prefix) {
				assert.NoError(c.t, objects.Delete(ctx, object.GetName(), metav1.DeleteOptions{}))
			}
		}
	}
}

// Package cli works with Fission's stock CLI, as its users do.
package cli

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

// User is someone at work in one namespace with the stock CLI.
type User struct {
	*lab.Namespace
	t *testing.T
	// prefix starts the name of all that is made, since tests share the static namespace.
	prefix string
	dir    string
	env    []string
}

// New is the administrator at work in a namespace.
func New(t *testing.T, ns *lab.Namespace) User {
	c := User{Namespace: ns, t: t, prefix: "c" + rand.String(5) + "-", dir: t.TempDir()}
	if !c.Managed() {
		t.Cleanup(c.deleteOwnObjects)
	}
	return c
}

// InStaticAndManaged holds both kinds of namespace to the same steps and the same results.
func InStaticAndManaged(t *testing.T, scenario func(*testing.T, User)) {
	t.Helper()
	lab.Parallel(t)
	for name, open := range map[string]func(testing.TB) *lab.Namespace{"static": lab.Static, "managed": lab.Managed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, New(t, open(t)))
		})
	}
}

// Managed is false in the static namespace.
func (c User) Managed() bool { return c.Name != lab.StaticNamespace }

// Named makes a name unique to this user.
func (c User) Named(name string) string { return c.prefix + name }

// Command prepares a command of the CLI in the user's namespace.
func (c User) Command(args ...string) lab.Command {
	return lab.Command{Args: slices.Concat([]string{"fission", "-n", c.Name}, args), Dir: c.dir, Env: c.env}
}

// Run requires a command to succeed, and returns its standard output.
func (c User) Run(args ...string) string {
	c.t.Helper()
	return c.Command(args...).Run(c.t)
}

// WaitOutput repeats a command until it prints the text, and returns all that it printed.
func (c User) WaitOutput(text string, args ...string) string {
	c.t.Helper()
	var output string
	lab.Eventually(c.t, fmt.Sprintf("fission %v to print %q", args, text), func() error {
		if output = c.Command(args...).Try(c.t).String(); !strings.Contains(output, text) {
			return fmt.Errorf("it printed %.1000q", output)
		}
		return nil
	})
	return output
}

// File returns the name of a new file in the working directory.
func (c User) File(content string) string {
	c.t.Helper()
	name := rand.String(6)
	require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
	return name
}

// ZipFile is a source archive with one file in it.
func (c User) ZipFile(content string) string {
	c.t.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	entry, err := writer.Create("source")
	require.NoError(c.t, err)
	_, err = entry.Write([]byte(content))
	require.NoError(c.t, err)
	require.NoError(c.t, writer.Close())
	return c.File(archive.String())
}

// CreateEnvironment makes the user's one Environment, and returns its name.
func (c User) CreateEnvironment(poolSize int, flags ...string) string {
	c.t.Helper()
	name := c.Named("env")
	c.Run(slices.Concat([]string{"environment", "create", "--name", name, "--image", lab.EnvImage, "--graceperiod", "1", "--poolsize", fmt.Sprint(poolSize)}, flags)...)
	return name
}

// CreateFunction makes a function of the environment that createEnvironment made.
func (c User) CreateFunction(name, code string, flags ...string) string {
	c.t.Helper()
	name = c.Named(name)
	c.Run(slices.Concat([]string{"function", "create", "--name", name, "--env", c.Named("env"), "--code", c.File(code)}, flags)...)
	return name
}

// FunctionPath is the function's own path, which the node can call only through lab.ForwardToRouter.
func (c User) FunctionPath(function string) string {
	return "/fission-function/" + c.Name + "/" + function
}

func (c User) deleteOwnObjects() {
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

var asTester = metav1.ApplyOptions{FieldManager: "test"}

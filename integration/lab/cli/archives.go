package cli

import (
	"errors"
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"nswatcher/integration/lab"
)

// CheckSharedBucket moves Fission's archives to a new bucket, in which others keep files too. It follows lab.StartS3.
func CheckSharedBucket(t *testing.T, version, subDir string) {
	bucket := lab.Bucket("archives-" + rand.String(5))
	lab.Upgrade(t, lab.Install{Fission: version, FissionValues: bucket.FissionValues(subDir)})
	put := func(folder string) string {
		key := path.Join(folder, string(uuid.NewUUID()))
		bucket.Put(t, key)
		return key
	}
	c := ForArchives(t, lab.Managed(t))
	// There is no Function, because its pod would fetch the archive from Amazon's address, which the CLI writes for any S3.
	c.Run("package", "create", "--name", "large", "--env", c.CreateEnvironment(0), "--code", c.File(LargeCode))
	link, err := url.Parse(lab.Run(t, "kubectl", "get", "packages", "-n", c.Name, "-o", "jsonpath={.items[0].spec.deployment.url}"))
	require.NoError(t, err)
	referenced := strings.TrimPrefix(link.Path, "/")
	foreign := []string{put("fission-staging"), put("fission/backup")}
	scoped := put(path.Join(subDir, "_tenant_/team-a"))

	// The orphan is the youngest, so the grace period has passed for the others too.
	orphan := c.UploadOrphan()
	c.WaitPruned(orphan)
	assert.False(t, bucket.Has(t, orphan))
	assert.True(t, bucket.Has(t, referenced), "the archive of a Package")
	listed := c.Run("archive", "list")
	for _, key := range foreign {
		assert.True(t, bucket.Has(t, key), key)
		assert.Contains(t, listed, key, "Fission lists it, so the pruner has seen it")
	}
	if version == "1.22" {
		assert.True(t, bucket.Has(t, scoped), "only Fission 1.27 writes below _tenant_")
	} else {
		c.WaitPruned(scoped)
	}
}

// LargeCode is too long to stand in its Package, so that the CLI uploads it.
var LargeCode = strings.Repeat("0123456789abcdef", 1<<16)

// ForArchives is a user who reaches the storage service through a port-forward.
func ForArchives(t *testing.T, ns *lab.Namespace) User {
	c := New(t, ns)
	c.env = []string{"FISSION_NAMESPACE=" + lab.FissionNamespace()}
	return c
}

// CreateLargeFunction makes a function that has no pod until it is called, and returns the name of its archive too.
func (c User) CreateLargeFunction() (function, archive string) {
	c.t.Helper()
	c.CreateEnvironment(0)
	function = c.CreateFunction("large", LargeCode, "--executortype", "newdeploy", "--minscale", "0", "--maxscale", "1")
	link := lab.Run(c.t, "kubectl", "get", "packages", "-n", c.Name, "-o", "jsonpath={.items[0].spec.deployment.url}")
	require.Contains(c.t, link, "/v1/archive?id=")
	return function, link[strings.LastIndex(link, "%2F")+len("%2F"):]
}

// ReferToAnArchive lets the pruner work, which it does only while some Package refers to a stored archive.
func ReferToAnArchive(t *testing.T) {
	t.Helper()
	ForArchives(t, lab.NewNamespace(t)).CreateLargeFunction()
}

// UploadOrphan stores an archive that no Package refers to, and returns its id.
func (c User) UploadOrphan() string {
	c.t.Helper()
	_, id, found := strings.Cut(c.Run("archive", "upload", "--name", c.File("orphan")), "ID: ")
	require.True(c.t, found)
	return strings.TrimSpace(id)
}

// WaitPruned waits until the storage sidecar has deleted the archive.
func (c User) WaitPruned(archive string) {
	c.t.Helper()
	lab.Eventually(c.t, archive+" to be pruned", func() error {
		if !strings.Contains(lab.Log(c.t, lab.ComponentPod(c.t, "storagesvc"), lab.Sidecar), archive) {
			return errors.New("the sidecar has not logged its deletion")
		}
		return nil
	})
	assert.NotContains(c.t, c.Run("archive", "list"), archive)
}

// CheckPruning holds for every supported version of Fission.
func CheckPruning(t *testing.T) {
	managed, offboarded := ForArchives(t, lab.Managed(t)), ForArchives(t, lab.Managed(t))
	function, kept := managed.CreateLargeFunction()
	dormantFunction, dormant := offboarded.CreateLargeFunction()
	offboarded.Unlabel()
	offboarded.WaitCondition(lab.Provisioned, "", "")

	// A younger archive has gone, so the grace period, which is several rounds long, has passed for these too.
	managed.WaitPruned(managed.UploadOrphan())
	stored := managed.Run("archive", "list")
	assert.Contains(t, stored, kept)
	assert.Contains(t, stored, dormant)

	offboarded.Label()
	for name, c := range map[string]User{function: managed, dormantFunction: offboarded} {
		c.WaitReady()
		// The start must be cold, and Fission 1.27 starts a function before its first call.
		lab.Run(t, "kubectl", "delete", "pods", "-n", c.Name, "-l", "functionName="+name)
		c.Run("httptrigger", "create", "--name", "large", "--function", name, "--url", "/"+name)
		lab.WaitServed(t, "/"+name, LargeCode)
	}

	lab.Run(t, "kubectl", "delete", "functions,packages", "--all", "-n", managed.Name)
	managed.WaitPruned(kept)
}

package integration

import (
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

func TestPrunerInASharedBucket(t *testing.T) {
	lab.Use(t, lab.Install{})
	lab.StartS3(t)
	checkSharedBucket(t, "1.22", "fission")
}

// checkSharedBucket moves Fission's archives to a new bucket, in which others keep files too. It follows lab.StartS3.
func checkSharedBucket(t *testing.T, version, subDir string) {
	bucket := lab.Bucket("archives-" + rand.String(5))
	lab.Upgrade(t, lab.Install{Fission: version, FissionValues: bucket.FissionValues(subDir)})
	put := func(folder string) string {
		key := path.Join(folder, string(uuid.NewUUID()))
		bucket.Put(t, key)
		return key
	}
	c := newArchiveCLI(t, lab.Managed(t))
	// There is no Function, because its pod would fetch the archive from Amazon's address, which the CLI writes for any S3.
	c.run("package", "create", "--name", "large", "--env", c.createEnvironment(0), "--code", c.file(largeCode))
	link, err := url.Parse(lab.Run(t, "kubectl", "get", "packages", "-n", c.Name, "-o", "jsonpath={.items[0].spec.deployment.url}"))
	require.NoError(t, err)
	referenced := strings.TrimPrefix(link.Path, "/")
	foreign := []string{put("fission-staging"), put("fission/backup")}
	scoped := put(path.Join(subDir, "_tenant_/team-a"))

	// The orphan is the youngest, so the grace period has passed for the others too.
	orphan := c.uploadOrphan()
	c.waitPruned(orphan)
	assert.False(t, bucket.Has(t, orphan))
	assert.True(t, bucket.Has(t, referenced), "the archive of a Package")
	listed := c.run("archive", "list")
	for _, key := range foreign {
		assert.True(t, bucket.Has(t, key), key)
		assert.Contains(t, listed, key, "Fission lists it, so the pruner has seen it")
	}
	if version == "1.22" {
		assert.True(t, bucket.Has(t, scoped), "only Fission 1.27 writes below _tenant_")
	} else {
		c.waitPruned(scoped)
	}
}

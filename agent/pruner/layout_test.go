package pruner

import (
	"flag"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"nswatcher/agent/sidecar"
)

// TestMain fixes rapid's seed, which -rapid.seed overrides.
const someName = "0b7e2a52-5f3c-4d0e-9a11-6c2f8d4e7a90"

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func onS3(version, subDir string) layout {
	return layoutOf(sidecar.FissionContainer{Version: version, Command: []string{"/fission-bundle", "--storageType", "s3"}, Env: []string{"STORAGE_S3_SUB_DIR=" + subDir}})
}

func onDisk(version string, env ...string) layout {
	return layoutOf(sidecar.FissionContainer{Version: version, Command: []string{"/fission-bundle", "--storageType", "local"}, Env: env})
}

func TestOnlyWhatThisInstallWritesIsAnArchive(t *testing.T) {
	for name, c := range map[string]struct {
		layout layout
		// In these ids, * stands for a UUID.
		ours, foreign string
	}{
		"a subDir": {onS3("v1.22.0", "fission"), "fission/*",
			"* fission* fission-staging/* fission/old/* fission//* /fission/* fission/_tenant_/a/* fission/*.bak fission/copy-of-* fission/*/index.html fission/"},
		"no subDir":       {onS3("v1.22.0", ""), "*", "/* photos/* _tenant_/a/* lost+found fission/fission-functions/*"},
		"stray slashes":   {onS3("v1.22.0", "/a//b/"), "/a/b/* a/b/*", "/a//b/* /a/b//* /a/bc/* /a/* *"},
		"tenants":         {onS3("v1.27.0", "f"), "f/* f/_tenant_/a/*", "f/_tenant_/* f/_tenant_//* f/_tenant_/A/* f/_tenant_/../* f/_tenant_/a/b/* f2/_tenant_/a/* f/x/_tenant_/a/* _tenant_/a/*"},
		"local":           {onDisk("1.22.0"), "/fission/fission-functions/*", "/fission/* /fission/fission-functions/backup/* *"},
		"local, tenants":  {onDisk("1.27.0", "SUBDIR=mine/"), "/fission/mine/* /fission/mine/_tenant_/a/*", "/fission/fission-functions/*"},
		"unknown version": {onS3("", ""), "*", "_tenant_/a/*"},
		"a time-based or upper-case UUID": {onS3("v1.22.0", ""), "*",
			"0b7e2a52-5f3c-1d0e-9a11-6c2f8d4e7a90 " + strings.ToUpper(someName)},
	} {
		for ids, want := range map[string]bool{c.ours: true, c.foreign: false} {
			for id := range strings.FieldsSeq(strings.ReplaceAll(ids, "*", someName)) {
				_, isArchive := c.layout.nameOf(id)
				assert.Equal(t, want, isArchive, "%s: %s", name, id)
			}
		}
	}
}

func TestInstallsThatShareABucketPruneOnlyTheirOwnArchives(t *testing.T) {
	segments := rapid.SliceOfN(rapid.SampledFrom([]string{"fission", "fission-staging", "f", "a.b"}), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		folder := segments.Draw(t, "folder")
		subDir := strings.Join(folder, rapid.SampledFrom([]string{"/", "//", "/./"}).Draw(t, "separator"))
		if subDir != "" {
			subDir += rapid.SampledFrom([]string{"", "/", "//"}).Draw(t, "ending")
		}
		version := rapid.SampledFrom([]string{"v1.22.0", "v1.27.0"}).Draw(t, "version")
		w := newWorld()
		w.layout, w.anchors = onS3(version, subDir), []string{path.Join(subDir, someName)}

		kept := sets.New[string]()
		for n := range rapid.IntRange(1, 30).Draw(t, "uploads") {
			writer := path.Join(segments.Draw(t, "writer")...)
			scope := rapid.SampledFrom([]string{"", "_tenant_/team-a", "_tenant_/fission"}).Draw(t, "scope")
			id := path.Join(writer, scope, path.Base(archiveID(n)))
			w.stored.Insert(id)
			if rapid.Bool().Draw(t, "in use") {
				w.inUse.Insert(id)
			}
			if ours := writer == path.Join(folder...) && (scope == "" || version == "v1.27.0"); !ours || w.inUse.Has(id) {
				kept.Insert(id)
			}
		}

		require.NoError(t, w.sweepAfter(0))
		require.NoError(t, w.sweepAfter(grace))
		assert.Equal(t, kept, w.stored)
	})
}

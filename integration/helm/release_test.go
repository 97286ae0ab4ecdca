package helm

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

// The release is built from a fresh clone, so this test sees the last commit and not the working tree.
func TestReleaseInstallsFromItsArtifactsAlone(t *testing.T) {
	const version = "9.8.7-test.1"
	const prefix = "nswatcher-" + version
	source, release := filepath.Join(t.TempDir(), "clone"), t.TempDir()
	if clone := lab.Try(t, "git", "clone", "--quiet", lab.Path(), source); clone.ExitCode != 0 {
		t.Logf("building from the checkout itself, which git cannot clone: %s", clone)
		source = lab.Path()
	}
	lab.Run(t, "make", "-C", source, "dist", "VERSION="+version, "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+release)

	inRelease := func(args ...string) string {
		t.Helper()
		return lab.Command{Args: args, Dir: release}.Run(t)
	}
	archive, image, chart := prefix+"-linux-"+runtime.GOARCH+".tar.gz", prefix+"-image.tar", prefix+".tgz"
	checked := inRelease("sha256sum", "--check", prefix+".sha256")
	for _, artifact := range []string{archive, image, chart} {
		assert.Contains(t, checked, artifact+": OK")
	}
	inRelease("tar", "-xzf", archive)
	assert.Contains(t, inRelease("./nswatcher", "version"), version)
	assert.Contains(t, inRelease("./kubectl-nswatcher", "version"), version)

	lab.Use(t, lab.Install{NoNswatcher: true})
	lab.Dirty(t)
	inRelease("ctr", "-n", "k8s.io", "images", "import", "--all-platforms", image) // what `kind load image-archive` runs
	inRelease("helm", "install", "nswatcher", chart, "-n", "fission")
	lab.Settle(t)

	router := lab.ComponentPod(t, "router")
	require.NotEmpty(t, router.Spec.InitContainers)
	assert.Equal(t, "nswatcher:"+version, router.Spec.InitContainers[0].Image)
	cli.RequireFiveOfFive(t, cli.Smoke(t, filepath.Join(release, "nswatcher")))
}

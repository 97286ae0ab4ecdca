package lab

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	// EnvImage is the test environment, integration/cmd/textenv.
	EnvImage = "lab.local/textenv:1"
	// BuilderImage builds the source TEXT into a function that answers "built: TEXT". Its build command is /build.
	BuilderImage = "lab.local/textenv-builder:1"
)

// NswatcherImage loads this checkout's binary as an image, and returns its name.
func NswatcherImage(t testing.TB) string {
	t.Helper()
	image, err := loadNswatcherImage(Install{})
	require.NoError(t, err)
	return image
}

// ChartFlags are the flags with which Helm installs the chart on the lab, for tests that run Helm themselves.
func ChartFlags(t testing.TB) []string {
	t.Helper()
	flags, err := chartFlags(Install{})
	require.NoError(t, err)
	return flags
}

// TagImage gives a loaded image a second name.
func TagImage(t testing.TB, image, name string) {
	t.Helper()
	Run(t, "ctr", "-n", "k8s.io", "images", "tag", "--force", image, name)
}

func loadNswatcherImage(install Install) (string, error) {
	sum, err := digest("", install.binary())
	if err != nil {
		return "", err
	}
	image := "lab.local/nswatcher:b" + sum[:12]
	return image, loadImage(image, "", "65532:65532", install.binary(), "/nswatcher")
}

func loadFissionImages(version string) error {
	tag, fetcher := ":v"+version+".0", "ghcr.io/fission/fetcher"
	if version == "1.20" {
		tag, fetcher = ":v1.20.5", "docker.io/fission/fetcher"
	}
	return errors.Join(
		loadImage("ghcr.io/fission/fission-bundle"+tag, "", "", fissionFile(version, "d", "fission-bundle"), "/fission-bundle"),
		loadImage(fetcher+tag, "", "", fissionFile(version, "d", "fetcher"), "/fetcher"),
		loadBuilderImage(version))
}

func loadTestImages() error {
	sum, err := digest("", Path("bin/textenv"))
	if err != nil {
		return err
	}
	return loadImage(EnvImage, sum, "", Path("bin/textenv"), "/server", Path("bin/textenv"), "/bin/sleep")
}

func loadBuilderImage(version string) error {
	return loadImage(BuilderImage, version, "", fissionFile(version, "d", "builder"), "/builder", Path("bin/textenv"), "/build")
}

// loadImage loads pairs of file and destination, unless the cluster has that revision of the image.
func loadImage(name, revision, user string, files ...string) error {
	record := clusterPath("loaded-" + strings.ReplaceAll(name, "/", "_"))
	if loaded, err := os.ReadFile(record); err == nil && string(loaded) == revision {
		return nil
	}
	load := Command{Args: append([]string{Path("integration/cluster"), "image", name}, files...), Env: []string{"IMAGE_USER=" + user}}
	if _, err := load.execute(); err != nil {
		return err
	}
	return os.WriteFile(record, []byte(revision), 0o600)
}

// digest hashes a text and the contents of files and directories.
func digest(text string, roots ...string) (string, error) {
	hash := sha256.New()
	hash.Write([]byte(text))
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			file, err := os.Open(path)
			if err != nil {
				return err
			}
			_, err = io.Copy(hash, file)
			return errors.Join(err, file.Close())
		})
		if err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// resolve follows symbolic links, so that the result outlives the checkout.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

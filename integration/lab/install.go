package lab

import (
	"cmp"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Install says what is installed. The zero value is the default: Fission 1.22 with integration/values/fission.yaml,
// and this checkout's nswatcher with integration/values/nswatcher.yaml.
type Install struct {
	// Fission is "1.20", "1.22" or "1.27". The variable FISSION may name another default than 1.22.
	Fission string
	// FissionValues and Values are YAML, laid over the default values of Fission and of nswatcher.
	FissionValues, Values string
	// Namespace holds both releases, and FissionRelease names Fission's. Both default to "fission".
	Namespace, FissionRelease string
	NoFission, NoNswatcher    bool
	// Release is the commit of a release of nswatcher, to install in place of this checkout.
	Release string
	// ChartDefaults leaves integration/values/nswatcher.yaml out.
	ChartDefaults bool
}

func (i Install) withDefaults() Install {
	i.Fission = cmp.Or(i.Fission, os.Getenv("FISSION"), "1.22")
	i.Namespace = cmp.Or(i.Namespace, "fission")
	i.FissionRelease = cmp.Or(i.FissionRelease, "fission")
	return i
}

func (i Install) binary() string {
	if i.Release != "" {
		return Path("bin", "release-"+i.Release+".d", "nswatcher")
	}
	return Path("bin/nswatcher")
}

// Chart is the directory of nswatcher's chart.
func (i Install) Chart() string {
	if i.Release != "" {
		return resolve(Path("bin", "release-"+i.Release+".source", "charts/nswatcher"))
	}
	return Path("charts/nswatcher")
}

// session is what this process knows about the cluster.
var session struct {
	sync.Mutex
	// holder is the test that has the cluster to itself.
	holder testing.TB
	// dirty says that the holder changed what Converge cannot see.
	dirty bool
	// hasDefault says that the default install was tried since the last holder; defaultErr is how that went.
	hasDefault bool
	defaultErr error
}

// Parallel starts a test that shares the default install with others, and keeps to namespaces of its own.
func Parallel(t *testing.T) {
	t.Helper()
	t.Parallel()
	ensureInstalled(t)
}

func ensureInstalled(t testing.TB) {
	t.Helper()
	session.Lock()
	defer session.Unlock()
	if session.holder != nil {
		return
	}
	if !session.hasDefault {
		session.hasDefault, session.defaultErr = true, Converge(Install{})
	}
	require.NoError(t, session.defaultErr, "the default install")
}

// Use starts a test that has the cluster to itself, and so must not be parallel; its subtests may be.
// It costs nothing if the install is there, a Helm upgrade if only values differ, and otherwise an emptied cluster.
// The test must undo its own changes to the install, or call Dirty.
func Use(t testing.TB, install Install) {
	t.Helper()
	hold(t, func() error { return Converge(install) })
}

// Upgrade changes the install in place with Helm, as a user would, and keeps every namespace. It follows Use.
func Upgrade(t testing.TB, install Install) {
	t.Helper()
	hold(t, func() error { return transition(readState(), install.withDefaults()) })
}

// Dirty has the cluster emptied before the next install. Call it before changing the releases by other means.
func Dirty(t testing.TB) {
	t.Helper()
	session.Lock()
	defer session.Unlock()
	require.NotNil(t, session.holder, "lab.Dirty must follow lab.Use")
	session.dirty = true
}

func hold(t testing.TB, change func() error) {
	t.Helper()
	session.Lock()
	defer session.Unlock()
	if session.holder == nil {
		session.holder, session.hasDefault = t, false
		t.Cleanup(func() { release(t) })
	} else if !session.dirty {
		require.NoError(t, markInUse(false))
	}
	require.NoError(t, change())
	// The mark stays if this process is killed, so that the next run does not trust the cluster.
	require.NoError(t, markInUse(true))
}

func release(t testing.TB) {
	session.Lock()
	defer session.Unlock()
	if t.Failed() {
		t.Log(describeInstall())
	}
	dirty := session.dirty
	session.holder, session.dirty = nil, false
	require.NoError(t, markInUse(dirty))
}

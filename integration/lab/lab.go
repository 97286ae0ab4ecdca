// Package lab is the harness of the integration tests. It runs inside the lab cluster's namespaces (integration/run
// puts it there), treats nswatcher as a black box, and fails the test on any error that it does not return.
//
// A test on a cluster starts with Parallel, if it keeps to namespaces of its own, or else with Use.
package lab

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	fission "github.com/fission/fission/pkg/generated/clientset/versioned"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// NodeIP is where pods reach a server that a test starts.
	NodeIP = "10.88.0.1"
	// ManagedLabel opts a namespace in.
	ManagedLabel = "fission.io/managed"
	// Sidecar is the name of the injected container.
	Sidecar = "nswatcher"
	// Timeout is how long Eventually waits. It is generous because the machine may be busy.
	Timeout = 2 * time.Minute

	// ownedLabel marks what a test made, so that the next run can remove what a killed run left.
	ownedLabel   = "lab.local/test"
	pollInterval = 200 * time.Millisecond
)

// The cluster administrator's clients, set by Connect.
var (
	Config  *rest.Config
	Kube    kubernetes.Interface
	Fission fission.Interface
	Dynamic dynamic.Interface
)

var patience = flag.Duration("patience", defaultPatience(), "how long lab.Eventually waits; LAB_TIMEOUT sets the default")

func defaultPatience() time.Duration {
	if timeout, err := time.ParseDuration(os.Getenv("LAB_TIMEOUT")); err == nil {
		return timeout
	}
	return Timeout
}

// background is for the harness's own requests: a test's context has ended by the time its cleanups run.
var background = context.Background()

// Clients act as one user.
type Clients struct {
	Config  *rest.Config
	Kube    kubernetes.Interface
	Fission fission.Interface
	Dynamic dynamic.Interface
}

func newClients(config *rest.Config) (Clients, error) {
	kube, kubeErr := kubernetes.NewForConfig(config)
	typed, typedErr := fission.NewForConfig(config)
	untyped, untypedErr := dynamic.NewForConfig(config)
	return Clients{config, kube, typed, untyped}, errors.Join(kubeErr, typedErr, untypedErr)
}

// Connect sets the clients. It refuses to work on any cluster but the lab's.
func Connect() error {
	if os.Getenv("LAB_ROOT") == "" || os.Getenv("KUBECONFIG") != clusterPath("admin.conf") {
		return errors.New("not inside the lab cluster: run this through 'make test' or integration/run")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	admin, err := newClients(config)
	Config, Kube, Fission, Dynamic = admin.Config, admin.Kube, admin.Fission, admin.Dynamic
	return err
}

// Main is the TestMain of a package that uses the lab.
func Main(m *testing.M) {
	if err := Connect(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// As returns clients that impersonate a user, such as Account("fission", "fission-executor").
func As(t testing.TB, user string, groups ...string) Clients {
	t.Helper()
	config := rest.CopyConfig(Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	clients, err := newClients(config)
	require.NoError(t, err)
	return clients
}

// Account is the user name of a ServiceAccount.
func Account(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// Path names a file of the checkout, such as Path("charts/nswatcher").
func Path(elements ...string) string {
	return filepath.Join(os.Getenv("LAB_ROOT"), filepath.Join(elements...))
}

// ReadFile returns the text of a file.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func clusterPath(elements ...string) string {
	return filepath.Join(os.Getenv("CLUSTER_DIR"), filepath.Join(elements...))
}

// Eventually waits until check returns nil, and otherwise fails with its last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, *patience, what, check)
}

// Within is Eventually with a deadline of the caller's.
func Within(t testing.TB, timeout time.Duration, what string, check func() error) {
	t.Helper()
	if err := poll(timeout, what, check); err != nil {
		t.Fatal(err)
	}
}

// Consistently fails as soon as check returns an error during the period.
func Consistently(t testing.TB, period time.Duration, what string, check func() error) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(pollInterval) {
		require.NoError(t, check(), what)
	}
}

func poll(timeout time.Duration, what string, check func() error) error {
	start := time.Now()
	for {
		err := check()
		if err == nil {
			return nil
		}
		waited := time.Since(start)
		if waited > timeout {
			return fmt.Errorf("waited %s for %s: %w", timeout, what, err)
		}
		time.Sleep(min(20*time.Millisecond+waited/10, 2*pollInterval))
	}
}

// SideBySide returns when all of the checks have ended.
func SideBySide(t *testing.T, name string, checks map[string]func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		for name, check := range checks {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(t)
			})
		}
	})
}

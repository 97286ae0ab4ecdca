package lab

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

// state is the record, kept with the cluster, of what is installed on it.
type state struct {
	Install Install
	// FissionDigest and NswatcherDigest cover all that goes into each release. They are empty if it is absent.
	FissionDigest, NswatcherDigest string
	// InUse says that an install or an exclusive test began, and did not end cleanly.
	InUse bool
}

func readState() state {
	var s state
	content, err := os.ReadFile(clusterPath("install.json"))
	if err == nil && json.Unmarshal(content, &s) != nil {
		s.InUse = true
	}
	s.Install = s.Install.withDefaults()
	return s
}

func (s state) write() error {
	content, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return os.WriteFile(clusterPath("install.json"), content, 0o600)
}

func markInUse(inUse bool) error {
	s := readState()
	s.InUse = inUse
	return s.write()
}

// installed is the Install that this process last asked for.
var installed atomic.Pointer[Install]

// FissionNamespace is where Fission and nswatcher are installed.
func FissionNamespace() string {
	if install := installed.Load(); install != nil {
		return install.Namespace
	}
	return readState().Install.Namespace
}

// Converge brings the cluster to an install by the quickest safe way. Tests call Parallel or Use instead.
func Converge(want Install) error {
	want = want.withDefaults()
	if !hasNode() {
		return convergeWithoutNode(want)
	}
	have := readState()
	if reason := resetReason(have, want); reason != "" {
		if err := step("Emptying the cluster: "+reason, func() error { return cluster("reset") }); err != nil {
			return err
		}
		have = readState()
	}
	if err := errors.Join(cluster("start", "jaeger"), cluster("start", "collector"), cluster("start", "targets"), removeLeftovers(), loadTestImages()); err != nil {
		return err
	}
	return transition(have, want)
}

func resetReason(have state, want Install) string {
	hasFission, hasNswatcher := have.FissionDigest != "", have.NswatcherDigest != ""
	switch {
	case have.InUse:
		return "a test changed it, or a run was cut short"
	case hasFission && want.NoFission, hasNswatcher && want.NoNswatcher:
		return "a release must go"
	case hasFission && (have.Install.Fission != want.Fission || have.Install.FissionRelease != want.FissionRelease),
		(hasFission || hasNswatcher) && have.Install.Namespace != want.Namespace:
		return "another Fission is wanted"
	}
	if err := poll(20*time.Second, "the install", func() error { return settled(have.Install.Namespace) }); err != nil {
		return err.Error()
	}
	return ""
}

// transition runs Helm for each release that differs, and waits for the pods.
func transition(have state, want Install) error {
	installed.Store(&want)
	next := state{Install: want}
	var err error
	if !want.NoFission {
		next.FissionDigest, err = digest(want.Fission+want.FissionValues, Path("integration/values/fission.yaml"))
	}
	if err == nil && !want.NoNswatcher {
		next.NswatcherDigest, err = digest(fmt.Sprint(want.Values, want.ChartDefaults), Path("integration/values/nswatcher.yaml"), want.Chart(), want.binary())
	}
	if err := cmp.Or(err, markInUse(true)); err != nil {
		return err
	}
	releases := []struct {
		title, name, have, want string
		install                 func(Install) error
	}{
		{"Fission " + want.Fission, want.FissionRelease, have.FissionDigest, next.FissionDigest, installFission},
		{"nswatcher", "nswatcher", have.NswatcherDigest, next.NswatcherDigest, installNswatcher},
	}
	if have.FissionDigest == "" {
		slices.Reverse(releases) // Fission's first pods then get the sidecar, and need not be replaced.
	}
	for _, release := range releases {
		title, change := "Installing ", release.install
		switch release.want {
		case release.have:
			continue
		case "":
			title, change = "Uninstalling ", func(Install) error { return run("helm", "uninstall", "-n", want.Namespace, release.name) }
		}
		err := step(title+release.title, func() error {
			if err := change(want); err != nil {
				return err
			}
			return awaitSettled(want.Namespace)
		})
		if err != nil {
			return fmt.Errorf("%w\n%s", err, describeInstall())
		}
	}
	if !have.hasBridge() || !next.hasBridge() {
		if err := poll(Timeout, "the stock router", func() error { return stockRouterIsReachable(want.Namespace) }); err != nil {
			return err
		}
	}
	refreshRouterAddress()
	return next.write()
}

func (s state) hasBridge() bool {
	return s.FissionDigest != "" && s.NswatcherDigest != "" && s.Install.Fission != "1.27" && !strings.Contains(s.Install.Values, "provision-only")
}

func step(title string, do func() error) error {
	start := time.Now()
	fmt.Fprintf(os.Stderr, "==> %s\n", title)
	err := do()
	fmt.Fprintf(os.Stderr, "    %.1f s\n", time.Since(start).Seconds())
	return err
}

// FissionChart is the directory of the stock chart of a version of Fission, such as "1.22".
func FissionChart(version string) string { return fissionFile(version, "source", "charts/fission-all") }

// fissionFile names a file among Fission's programs ("d"), its "source", or the source of its "keda".
func fissionFile(version, part, name string) string {
	return Path("bin", "fission-"+version+"."+part, name)
}

// prepareFission creates what Fission's chart expects to find.
func prepareFission(install Install) error {
	for _, name := range []string{StaticNamespace, install.Namespace} {
		_, err := Kube.CoreV1().Namespaces().Create(background, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	version := install.Fission
	keda := fissionFile(version, "keda", "config/crd/bases/keda.sh_")
	return errors.Join(
		createDefaultVolume(install.Namespace),
		run("kubectl", "apply", "--server-side", "--force-conflicts", "-k", fissionFile(version, "source", "crds/v1")),
		run("kubectl", "apply", "--server-side", "--force-conflicts", "-f", keda+"scaledobjects.yaml", "-f", keda+"triggerauthentications.yaml"),
		run("kubectl", "wait", "--for", "condition=Established", "crd", "--all"))
}

func installFission(install Install) error {
	cli := clusterPath("bin/fission")
	certificate, key, err := webhookCertificate(install.Namespace)
	err = errors.Join(err, os.RemoveAll(cli), os.Symlink(resolve(fissionFile(install.Fission, "d", "fission-cli")), cli),
		loadFissionImages(install.Fission), prepareFission(install))
	if err != nil {
		return err
	}
	return helmUpgrade(install.Namespace, install.FissionRelease, FissionChart(install.Fission), install.FissionValues,
		"-f", Path("integration/values/fission.yaml"), "--set-file", "webhook.caBundlePEM="+certificate,
		"--set-file", "webhook.crtPEM="+certificate, "--set-file", "webhook.keyPEM="+key)
}

// webhookCertificate pins what Fission's chart would make anew at each upgrade, failing all writes for up to a minute.
func webhookCertificate(namespace string) (certificateFile, keyFile string, err error) {
	host := "webhook-service." + namespace + ".svc"
	certificateFile, keyFile = clusterPath("pki", host+".crt"), clusterPath("pki", host+".key")
	if _, err := os.Stat(keyFile); err == nil {
		return certificateFile, keyFile, nil
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	if err == nil {
		err = errors.Join(os.WriteFile(certificateFile, certificate, 0o600), os.WriteFile(keyFile, key, 0o600))
	}
	return certificateFile, keyFile, err
}

func installNswatcher(install Install) error {
	flags, err := chartFlags(install)
	if err != nil {
		return err
	}
	return helmUpgrade(install.Namespace, "nswatcher", install.Chart(), install.Values, flags...)
}

// chartFlags loads nswatcher's image, and returns Helm's flags for it and for the default values.
func chartFlags(install Install) ([]string, error) {
	image, err := loadNswatcherImage(install)
	if err != nil {
		return nil, err
	}
	repository, tag, _ := strings.Cut(image, ":")
	// A file, because --set would win over the values of an Install.
	imageValues := clusterPath("image.yaml")
	err = os.WriteFile(imageValues, fmt.Appendf(nil, "image: {repository: %q, tag: %q}\n", repository, tag), 0o600)
	if install.ChartDefaults {
		return []string{"-f", imageValues}, err
	}
	return []string{"-f", Path("integration/values/nswatcher.yaml"), "-f", imageValues}, err
}

func helmUpgrade(namespace, release, chart, values string, flags ...string) error {
	args := []string{"helm", "upgrade", "--install", release, chart, "-n", namespace, "--create-namespace", "--reset-values", "--force-conflicts"}
	_, err := Command{Args: append(append(args, flags...), "-f", "-"), Stdin: values}.execute()
	return err
}

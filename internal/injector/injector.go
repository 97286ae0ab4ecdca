// Package injector implements the nswatcher-injector Deployment, which the chart runs as `nswatcher injector`.
// It serves the mutating webhook that applies package injection, renews the webhook's certificate, and restarts
// Fission workloads whose sidecar is missing or stale. Its leader also runs the cluster-wide tasks (see Duty)
// that must continue while the sidecars are down.
package injector

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	// name is the name of the Deployment, its Service, its Lease and the MutatingWebhookConfiguration.
	name = names.Product + "-injector"
	// configEnv holds an injection.Config. In the injector's pods it has only the settings that need new pods, so other changes do not restart them.
	configEnv = "NSWATCHER_INJECTION"

	// propagationDelay gives the other replicas time to see new settings before a rollout uses them.
	propagationDelay = 2 * time.Second
)

type injector struct {
	connection  *rest.Config
	client      kubernetes.Interface
	namespace   string
	pod, podUID string
	document    string
	config      injection.Config
	live        *settings.Live
	refusals    refusals
}

type options struct {
	webhook, roll bool
	lifetime      time.Duration
}

func (i *injector) run(ctx context.Context, o options, duties []Duty) error {
	group, ctx := errgroup.WithContext(ctx)
	certs := &certificates{client: i.client, namespace: i.namespace, lifetime: o.lifetime, now: time.Now}

	admin := http.NewServeMux()
	admin.Handle(names.MetricsPath, promhttp.Handler())
	admin.Handle("GET "+names.SettingsPath, i.live)
	admin.HandleFunc(names.LivePath, func(http.ResponseWriter, *http.Request) {})
	admin.HandleFunc(names.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if !i.live.Loaded() {
			http.Error(w, "no good settings have been read from the ConfigMap "+names.Product, http.StatusServiceUnavailable)
		} else if _, err := certs.get(nil); o.webhook && err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	// Only the servers keep running after ctx ends. The Lease is released and the roller stops at once.
	var delay time.Duration
	if o.webhook {
		delay = shutdownDelay
	}
	group.Go(func() error { return listenAndServe(ctx, names.AdminPort, admin, nil, delay) })
	reporter := report.NewReporter(ctx, i.client.CoreV1(), corev1.EventSource{Component: name, Host: i.pod})
	i.refusals.warnings.Reporter = reporter
	go i.keepSettings(ctx, reporter)
	// Wait for the ConfigMap. With the default selector, the duties and new pods would manage the wrong namespaces.
	if wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) { return i.live.Loaded(), nil }) != nil {
		return group.Wait()
	}
	group.Go(func() error {
		i.lead(ctx, append(duties, i.keepShardPods))
		return nil
	})

	if o.webhook {
		hook := http.NewServeMux()
		hook.HandleFunc("POST /inject", func(w http.ResponseWriter, r *http.Request) {
			webhook{config: i.currentConfig(), refusals: &i.refusals}.ServeHTTP(w, r)
		})
		group.Go(func() error {
			return listenAndServe(ctx, names.WebhookPort, hook, &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: certs.get}, delay)
		})
		go i.keepCertificates(ctx, certs)
		if o.roll {
			go i.keepInjected(ctx, reporter)
			go i.retryRefusedPods(ctx)
		}
	}
	slog.Info("the injector has started", "image", i.config.Image, "fingerprint", i.currentConfig().Fingerprint(), "webhook", o.webhook, "rollFission", o.roll)
	return group.Wait()
}

func (i *injector) keepCertificates(ctx context.Context, certs *certificates) {
	l := newLoop()
	wakeOn(ctx, l, mirror.New(mirror.Select(i.client.CoreV1().RESTClient(), "secrets", i.namespace, "", "metadata.name="+secretName), &corev1.Secret{}, nil))
	wakeOn(ctx, l, mirror.New(mirror.Select(i.client.AdmissionregistrationV1().RESTClient(), "mutatingwebhookconfigurations", "", "", "metadata.name="+name),
		&admissionregistrationv1.MutatingWebhookConfiguration{}, nil))
	l.run(ctx, min(certs.lifetime/20, 10*time.Minute), certs.sync)
}

func (i *injector) keepInjected(ctx context.Context, reporter report.Reporter) {
	l := newLoop()
	for _, selector := range []string{fission.SvcLabel, replicaSelector} {
		wakeOn(ctx, l, mirror.New(mirror.Select(i.client.CoreV1().RESTClient(), "pods", i.namespace, selector, ""), &corev1.Pod{}, nil))
	}
	started := false
	// A larger memory budget can raise the default memory limit, which needs new pods.
	settings.While(ctx, i.live, func(s settings.Settings) int64 { return s.Shards.MemoryBudget.Value() }, func(ctx context.Context, _ int64) {
		if started {
			select {
			case <-time.After(propagationDelay):
			case <-ctx.Done():
			}
		}
		started = true
		l.run(ctx, time.Minute, roller{client: i.client, namespace: i.namespace, config: i.currentConfig(), document: i.document, reporter: reporter, refusals: &i.refusals}.sync)
	})
}

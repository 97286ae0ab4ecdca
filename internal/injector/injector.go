// Package injector implements the nswatcher-injector Deployment, which the chart runs as `nswatcher injector`.
// It serves the mutating webhook that applies package injection, renews the webhook's certificate, and restarts
// Fission workloads whose sidecar is missing or stale. Its leader also runs the controllers in the
// packages below this one.
package injector

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nswatcher/internal/api/names"
	"nswatcher/internal/injection"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

const (
	// configEnv holds an injection.Config. In the injector's pods it has only the settings that need new pods, so other changes do not restart them.
	configEnv = "NSWATCHER_INJECTION"

	// propagationDelay gives the other replicas time to see new settings before a rollout uses them.
	propagationDelay = 2 * time.Second
)

type injector struct {
	connection  *rest.Config
	client      kubernetes.Interface
	metadata    metadata.Interface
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

func (i *injector) run(ctx context.Context, o options) error {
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
	reporter := report.NewReporter(ctx, i.client.CoreV1(), corev1.EventSource{Component: names.Injector, Host: i.pod})
	go i.keepSettings(ctx, reporter)
	// Wait for the ConfigMap. With the default selector, the controllers and new pods would manage the wrong namespaces.
	if !i.live.AwaitLoaded(ctx) {
		return group.Wait()
	}
	pods := mirror.New(mirror.Select(i.client.CoreV1().RESTClient(), "pods", i.namespace, "", ""), &corev1.Pod{}, nil)
	l, err := i.newLeader(pods, reporter)
	if err != nil {
		return err
	}
	group.Go(func() error {
		l.run(ctx, i.client, pods)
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
			i.keepInjected(ctx, pods, reporter)
			go i.retryRefusedPods(ctx)
		}
	}
	go pods.Run(ctx)
	slog.Info("the injector has started", "image", i.config.Image, "fingerprint", i.currentConfig().Fingerprint(), "webhook", o.webhook, "rollFission", o.roll)
	return group.Wait()
}

func (i *injector) keepCertificates(ctx context.Context, certs *certificates) {
	job := queue.NewJob("certificate")
	wakeOn(ctx, job, mirror.New(mirror.Select(i.client.CoreV1().RESTClient(), "secrets", i.namespace, "", "metadata.name="+secretName), &corev1.Secret{}, nil))
	wakeOn(ctx, job, mirror.New(mirror.Select(i.client.AdmissionregistrationV1().RESTClient(), "mutatingwebhookconfigurations", "", "", "metadata.name="+names.Injector),
		&admissionregistrationv1.MutatingWebhookConfiguration{}, nil))
	job.Run(ctx, min(certs.lifetime/20, 10*time.Minute), certs.sync)
}

// wakeOn runs a mirror until ctx ends, and wakes the job at each change.
func wakeOn[T mirror.Object](ctx context.Context, job queue.Job, m *mirror.Mirror[T]) {
	m.OnChange(func(_, _ T) { job.Wake() })
	go m.Run(ctx)
}

// keepInjected starts the roller.
func (i *injector) keepInjected(ctx context.Context, pods *mirror.Mirror[*corev1.Pod], reporter report.Reporter) {
	job := queue.NewJob("roller")
	remind := func(_ string, after time.Duration) { job.WakeAfter(after) }
	i.refusals.warnings = report.Warnings{Reporter: reporter, Delay: refusalDelay, Remind: remind}
	warnings := &report.Warnings{Reporter: reporter, Remind: remind}
	pods.OnNamespaceChange(func(string) { job.Wake() })
	// A larger memory budget can raise the default memory limit, which needs new pods.
	var settled atomic.Pointer[time.Time]
	settled.Store(new(time.Now()))
	i.live.Follow(func(settings.Settings) {
		settled.Store(new(time.Now().Add(propagationDelay)))
		job.WakeAfter(propagationDelay)
	})
	go job.Run(ctx, time.Minute, func(ctx context.Context) error {
		if wait := time.Until(*settled.Load()); wait > 0 {
			job.WakeAfter(wait)
			return nil
		}
		return roller{client: i.client, namespace: i.namespace, config: i.currentConfig(), document: i.document, reporter: reporter, refusals: &i.refusals, warnings: warnings}.sync(ctx)
	})
}

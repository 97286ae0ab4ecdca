package timer

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

var (
	ticksTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_ticks_total",
		Help: "Ticks of managed namespaces' TimeTriggers that succeeded, failed or were missed.",
	}, []string{"result"})
	tickDelay = promauto.NewHistogram(prometheus.HistogramOpts{
		Name:    "nswatcher_tick_delay_seconds",
		Help:    "Time from when a tick was due until the call that the router accepted began.",
		Buckets: []float64{0.05, 0.25, 1, 5, 30, 300},
	})
)

// quietRefusals is how long a tick may be refused without a Warning, which covers a restart of the router.
const quietRefusals = time.Minute

// Why ticks are missed.
const (
	whileNoTimerRan      = "because no timer could send them. The latest tick is sent late, unless it is over an hour old"
	behindEarlierTicks   = "because they waited for over an hour: the router refused them, or the function takes longer than the schedule allows"
	refusedAfterHandover = "because the router refused the call after its timer had handed over to another"
)

// reports tells a trigger's owner what became of its ticks.
type reports struct {
	reporter report.Reporter
	// failures has a key for each trigger, so a failure that repeats is one Event.
	failures report.Warnings
}

func newReports(reporter report.Reporter) *reports {
	return &reports{reporter: reporter, failures: report.Warnings{Reporter: reporter}}
}

func (r *reports) attempted(ctx context.Context, k tick, delay time.Duration, result outcome) {
	slog.DebugContext(ctx, "tick", "namespace", k.about.Namespace, "trigger", k.about.Name, "delay", delay.String(), "failure", result.failure)
	warn := func(message string) {
		r.failures.Set(ctx, string(k.about.UID), report.Warning{About: *k.about, Reason: reasons.TickFailed, Message: message})
	}
	if result.isRefused {
		if delay >= quietRefusals {
			warn("A tick has waited for over a minute, and is still being repeated: " + result.failure + ".")
		}
		return
	}
	tickDelay.Observe(delay.Seconds())
	if result.failure != "" {
		ticksTotal.WithLabelValues("failed").Inc()
		warn("A tick failed, and is not repeated: " + result.failure + ".")
		return
	}
	ticksTotal.WithLabelValues("succeeded").Inc()
	r.forget(ctx, k.about.UID)
}

func (r *reports) forget(ctx context.Context, uid types.UID) { r.failures.Set(ctx, string(uid)) }

func (r *reports) missed(ctx context.Context, missed []miss, cause string) {
	for _, m := range missed {
		count := strconv.Itoa(m.count)
		if m.count == maxCounted {
			count += " or more"
		}
		ticksTotal.WithLabelValues("missed").Add(float64(m.count))
		r.reporter.Warning(ctx, m.about, reasons.TicksMissed, fmt.Sprintf("Missed %s of its ticks, from %s on, %s.", count, m.first.UTC().Format(time.RFC3339), cause))
	}
}

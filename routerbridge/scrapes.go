package routerbridge

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"nswatcher/internal/notify"
)

const (
	// maxScrapeInterval is Prometheus's default, with a margin.
	maxScrapeInterval = 65 * time.Second
	// scrapeTime lets a scrape that has begun be sent.
	scrapeTime = 500 * time.Millisecond
)

// scrapes is a collector without metrics, which notes when the others are read.
type scrapes struct {
	// Both times are Unix nanoseconds.
	scraped, used atomic.Int64
	began         notify.Signal
}

func (*scrapes) Describe(chan<- *prometheus.Desc) {}

func (s *scrapes) Collect(chan<- prometheus.Metric) {
	s.scraped.Store(time.Now().UnixNano())
	s.began.Broadcast()
}

func (s *scrapes) noteUsage() { s.used.Store(time.Now().UnixNano()) }

// ScrapeDetector must be registered beside the tenants' metrics for AwaitScrape to work.
func (b *Bridge) ScrapeDetector() prometheus.Collector { return &b.scrapes }

// AwaitScrape returns once Prometheus has the tenants' last calls, which nobody would be billed for otherwise.
// It returns at once if no Prometheus scrapes this pod.
func (b *Bridge) AwaitScrape(ctx context.Context) {
	s := &b.scrapes
	scraped := func() time.Time { return time.Unix(0, s.scraped.Load()) }
	if s.began.AwaitFor(ctx, time.Until(scraped().Add(maxScrapeInterval)), func() bool { return s.scraped.Load() > s.used.Load() || s.used.Load() == 0 }) {
		time.Sleep(time.Until(scraped().Add(scrapeTime)))
	}
}

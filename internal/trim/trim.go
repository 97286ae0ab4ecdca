// Package trim gives back the memory that start-up or a burst of work has left resident.
package trim

import (
	"context"
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	interval = 2 * time.Second
	// Work is measured in bytes allocated. An interval under quietBytes holds no more than the Lease and the audit of rights.
	quietBytes = 512 << 10
	// worthTrimming spaces the trims of a sidecar that is quiet for long.
	worthTrimming = 4 << 20
	// evictAfter is past Linux's writeback of the freshly copied binary, before which its pages cannot be dropped.
	evictAfter = time.Minute
)

// WhenQuiet trims until ctx ends. While dormant is true nothing waits on this process, so it may also wait on the disk.
func WhenQuiet(ctx context.Context, dormant func() bool) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	began, evicted := time.Now(), false
	var p pacer
	wait.UntilWithContext(ctx, func(context.Context) {
		var err error
		metrics.Read(sample)
		switch due := p.due(sample[0].Value.Uint64()); {
		case evicted && !dormant():
			evicted, err = false, restoreCode()
		case !evicted && dormant() && time.Since(began) > evictAfter:
			debug.FreeOSMemory()
			evicted, err = true, evictCode()
		case due:
			debug.FreeOSMemory()
			err = unmapCode()
		}
		if err != nil {
			slog.Debug("keeping unused code resident", "error", err)
		}
	}, interval)
}

// pacer picks the first quiet interval after start-up, and after each stretch of work.
type pacer struct{ last, trimmed uint64 }

func (p *pacer) due(allocated uint64) bool {
	quiet := allocated-p.last < quietBytes
	p.last = allocated
	if !quiet || (p.trimmed > 0 && allocated-p.trimmed < worthTrimming) {
		return false
	}
	p.trimmed = allocated
	return true
}

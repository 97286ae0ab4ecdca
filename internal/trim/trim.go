// Package trim gives back the memory that start-up or a burst of work has left resident.
package trim

import (
	"context"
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
)

// WhenQuiet returns free heap to the kernel until ctx ends. Go would take minutes to do so by itself.
func WhenQuiet(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var p pacer
	wait.UntilWithContext(ctx, func(context.Context) {
		if metrics.Read(sample); p.due(sample[0].Value.Uint64()) {
			debug.FreeOSMemory()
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

// Package trim returns unused heap memory to the kernel after start-up or a burst of work.
// Every sidecar runs WhenQuiet in the background.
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
	// An interval is quiet if it allocates less than quietBytes, which allows for Lease renewals and the RBAC audit.
	quietBytes = 512 << 10
	// minBytesBetweenTrims keeps a sidecar that stays quiet from trimming in every interval.
	minBytesBetweenTrims = 4 << 20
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
	if !quiet || (p.trimmed > 0 && allocated-p.trimmed < minBytesBetweenTrims) {
		return false
	}
	p.trimmed = allocated
	return true
}

package agent

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	trimInterval = 2 * time.Second
	// Work is measured in bytes allocated. An interval under quietBytes holds no more than the Lease and the audit of rights.
	quietBytes = 512 << 10
	// worthTrimming spaces the trims of a sidecar that is quiet for long.
	worthTrimming = 4 << 20
)

// trimWhenQuiet gives back what start-up or a burst of work has left resident. Go by itself would wait minutes.
func trimWhenQuiet(ctx context.Context) error {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var last, trimmed uint64
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(sample)
		allocated := sample[0].Value.Uint64()
		if allocated-last < quietBytes && (trimmed == 0 || allocated-trimmed > worthTrimming) {
			trimmed = allocated
			debug.FreeOSMemory()
			if err := unmapReadOnlyPages(); err != nil {
				slog.Debug("keeping unused code resident", "error", err)
			}
		}
		last = allocated
	}, trimInterval)
	return nil
}

// unmapReadOnlyPages drops the binary's pages from the resident set. Package initializers touch most of them
// once and never again, and no two pods share them, since each has its own copy of the binary. The kernel maps
// back what is still in use; the rest stays in the page cache as the first to be reclaimed.
func unmapReadOnlyPages() error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	mappings, err := self.ProcMaps()
	if err != nil {
		return err
	}
	for _, m := range mappings {
		// The binary is not position-independent, so its read-only pages are exactly the file's.
		if m.Pathname == binary && !m.Perms.Write {
			if _, _, errno := syscall.Syscall(syscall.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, syscall.MADV_DONTNEED); errno != 0 {
				return errno
			}
		}
	}
	return nil
}

package agent

import (
	"context"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// startupTime is long enough for the first lists and the audit of rights.
const startupTime = 5 * time.Second

// unmapStartupCode drops the binary's pages from the resident set once start-up is over. Package initializers touch
// most of them once and never again, and no two pods share them, since each has its own copy of the binary.
// The kernel maps back what is still in use; the rest stays in the page cache as the first to be reclaimed.
func unmapStartupCode(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(startupTime):
		if err := unmapReadOnlyPages(); err != nil {
			slog.Debug("keeping the start-up code resident", "error", err)
		}
	}
	return nil
}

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

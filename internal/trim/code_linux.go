package trim

import (
	"errors"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unmapCode drops the binary's pages from the resident set. Package initializers touch most of them once and
// never again, and no two pods share them, since each has its own copy of the binary. The kernel maps back what
// is still in use, with its cached neighbours; the rest stays in the page cache as the first to be reclaimed.
func unmapCode() error { return advise(unix.MADV_DONTNEED) }

// evictCode takes the binary out of the page cache too, and has only the very pages that run read back.
func evictCode() error {
	binary, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer binary.Close()
	return errors.Join(advise(unix.MADV_RANDOM), unmapCode(), unix.Fadvise(int(binary.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// restoreCode undoes evictCode, ahead of the work that will need it.
func restoreCode() error { return errors.Join(advise(unix.MADV_NORMAL), advise(unix.MADV_WILLNEED)) }

func advise(advice uintptr) error {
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
			if _, _, errno := unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, advice); errno != 0 {
				return errno
			}
		}
	}
	return nil
}

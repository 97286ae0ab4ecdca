package sidecar

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func dropUnacknowledged(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		// Sandboxed kernels may lack the option, and the connection works without it.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(unacknowledgedTimeout.Milliseconds())) //nolint:gosec // A descriptor fits.
	})
}

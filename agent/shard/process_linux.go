package shard

import "syscall"

// dieWithParent kills the shard when the sidecar exits, even if a shared process namespace means it is not PID 1.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

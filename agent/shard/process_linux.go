package shard

import "syscall"

// dieWithParent covers a pod that shares its process namespace, where the sidecar is not PID 1.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

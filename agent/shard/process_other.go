//go:build !linux

package shard

import "syscall"

// dieWithParent does nothing outside Linux, where the binary is only a CLI.
func dieWithParent() *syscall.SysProcAttr { return nil }

//go:build !linux

package shard

import "syscall"

// dieWithParent has nothing to set where the binary serves only as a command-line tool.
func dieWithParent() *syscall.SysProcAttr { return nil }

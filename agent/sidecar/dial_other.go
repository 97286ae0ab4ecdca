//go:build !linux

package sidecar

import "syscall"

func dropUnacknowledged(string, string, syscall.RawConn) error { return nil }

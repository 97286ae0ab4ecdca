//go:build !linux

package trim

import "errors"

// The sidecar runs only on Linux. These let the commands be built for other systems.

func unmapCode() error   { return errors.ErrUnsupported }
func evictCode() error   { return errors.ErrUnsupported }
func restoreCode() error { return errors.ErrUnsupported }

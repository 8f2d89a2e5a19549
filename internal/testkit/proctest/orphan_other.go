//go:build !linux

package proctest

import "syscall"

// diesWithTheTest has no equivalent outside Linux.
func diesWithTheTest() *syscall.SysProcAttr { return nil }

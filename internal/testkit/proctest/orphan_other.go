//go:build !linux

package proctest

import "syscall"

// dieWithTheTest has no equivalent outside Linux.
func dieWithTheTest(*syscall.SysProcAttr) {}

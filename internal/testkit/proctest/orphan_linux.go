package proctest

import "syscall"

// diesWithTheTest covers a panic or a timeout, which run no clean-up.
func diesWithTheTest() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

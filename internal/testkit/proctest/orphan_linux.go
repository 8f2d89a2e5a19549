package proctest

import "syscall"

// dieWithTheTest covers a panic or a timeout, which run no clean-up. It lapses if the program changes its own user.
func dieWithTheTest(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

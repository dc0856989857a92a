package child

import (
	"os/exec"
	"runtime"
	"syscall"
)

// bindToParent has the system kill the child if we are killed. A child also leaves when its input ends, but not
// if an edit that spins is holding up a garbage collection. The signal follows the death of the thread that started
// the child, so we keep that until release.
func bindToParent(cmd *exec.Cmd) (release func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	return runtime.UnlockOSThread
}

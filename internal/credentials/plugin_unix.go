//go:build unix

package credentials

import (
	"os/exec"
	"syscall"
)

// killChildrenToo makes a deadline end the plugin's whole process group, since many plugins are scripts.
func killChildrenToo(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

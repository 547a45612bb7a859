//go:build !linux

package controlplane

import "syscall"

// dieWithParent is left to the terminal here: children share their parent's process group.
func dieWithParent(*syscall.SysProcAttr) {}

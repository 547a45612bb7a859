//go:build !unix

package credentials

import "os/exec"

func killChildrenToo(*exec.Cmd) {}

//go:build !linux

package process

import "syscall"

// Only Linux has a parent-death signal. This keeps the module compiling elsewhere.
func dieWithParent(*syscall.SysProcAttr) {}

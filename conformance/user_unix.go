//go:build unix

package conformance

import (
	"os"
	"os/exec"
	"syscall"
)

// asOrdinaryUser has cmd run as the owner of the workspaces.
func asOrdinaryUser(cmd *exec.Cmd) {
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}
	}
}

//go:build unix

package auditlog

import "syscall"

const noFollow = syscall.O_NOFOLLOW

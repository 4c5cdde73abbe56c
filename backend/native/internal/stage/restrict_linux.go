package stage

import (
	"syscall"
	"unsafe"
)

// A ruleset is the descriptor of Landlock rules that are not yet in force.
type ruleset int

func (r *ruleset) begin(access, scopes uint64) error {
	attr := [3]uint64{access, 0, scopes}
	fd, err := call(sysLandlockRuleset, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0, 0, 0)
	*r = ruleset(fd)
	return err
}

func (r *ruleset) allow(path string, access uint64) error {
	const pathBeneath = 1
	fd, err := open(path)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	rule := struct {
		access uint64
		fd     int32
	}{access, int32(fd)}
	_, err = call(sysLandlockAddRule, uintptr(*r), pathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0)
	return err
}

// lower sets a limit, unless it is lower already.
func lower(resource int, value uint64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(resource, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(resource, &syscall.Rlimit{Cur: min(value, limit.Cur), Max: min(value, limit.Max)})
}

func become(uid, gid uintptr, kept uint32) error {
	const setNoNewPrivs, capabilityVersion3 = 38, 0x20080522
	if _, err := call(syscall.SYS_PRCTL, setNoNewPrivs, 1, 0, 0, 0); err != nil {
		return err
	}
	// This stops after the last capability, or at once without CAP_SETPCAP. Either
	// way no_new_privs keeps exec from granting any, even to uid 0.
	for capability := uintptr(0); ; capability++ {
		if kept>>capability&1 != 0 {
			continue
		}
		if _, err := call(syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			break
		}
	}
	if _, err := call(syscall.SYS_SETRESGID, gid, gid, gid, 0, 0); err != nil {
		return err
	}
	if _, err := call(syscall.SYS_SETRESUID, uid, uid, uid, 0, 0); err != nil {
		return err
	}
	header, sets := [2]uint32{capabilityVersion3}, [6]uint32{kept, kept} // effective and permitted
	_, err := call(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0, 0, 0)
	return err
}

func seccomp(code []byte) error {
	const modeFilter = 2
	program := syscall.SockFprog{
		Len:    uint16(len(code) / syscall.SizeofSockFilter),
		Filter: (*syscall.SockFilter)(unsafe.Pointer(&code[0])),
	}
	_, err := call(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, modeFilter, uintptr(unsafe.Pointer(&program)), 0, 0)
	return err
}

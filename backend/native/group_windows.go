package native

import (
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// spawnGroup starts cmd in a job, which ends with its last handle: so also when
// this process dies. The process is suspended until it is in the job.
func (p *process) spawnGroup(cmd *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	p.OnClose(func() error { return windows.CloseHandle(job) })
	p.kill = func() { terminate(job) }
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW,
	}
	if err := p.spawn(cmd, cmd.Start); err != nil {
		return err
	}
	return enrol(job, cmd.Process.Pid)
}

// enrol puts a suspended process in the job, and lets it run.
func enrol(job windows.Handle, pid int) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	const rights = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	handle, err := windows.OpenProcess(rights, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // nothing to do about it
	if err := windows.AssignProcessToJobObject(job, handle); err != nil {
		return err
	}
	// Package exec keeps no handle on the first thread, which ResumeThread needs.
	resume := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
	if status, _, _ := resume.Call(uintptr(handle)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func terminate(job windows.Handle) {
	_ = windows.TerminateJobObject(job, 1)
	// JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
	accounts := new(struct {
		_            [4]int64
		_, _, active uint32
		_            uint32
	})
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		err := windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
			uintptr(unsafe.Pointer(accounts)), uint32(unsafe.Sizeof(*accounts)), nil)
		if err != nil || accounts.active == 0 {
			return
		}
	}
}

package soak

import (
	"bufio"
	"io"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

const sleeper = "import os, time\nif os.fork(): print('running')\nelse: os.setsid()\ntime.sleep(300)"

func TestCtrlCLeavesNothing(t *testing.T) {
	testenv.EachBackend(t, func(t *testing.T, flags []string) {
		r := newRig(t, flags)
		cmd := r.command("python", "-c", sleeper)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdout, err := cmd.StdoutPipe()
		r.must(err)
		r.must(cmd.Start())
		r.pids = append(r.pids, cmd.Process.Pid)
		_, err = bufio.NewReader(stdout).ReadString('\n')
		r.must(err)
		if len(r.processes()) != 3 {
			t.Errorf("while it runs, the search finds %q", r.leftovers())
		}
		r.must(syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)) // as a terminal does
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || len(r.processes()) > 0 {
			t.Errorf("%v, leaving the processes %v", err, r.processes())
		}
		r.await("left behind", r.leftovers)
	})
}

func TestAKilledServersSandboxesGoUnaided(t *testing.T) {
	testenv.EachBackend(t, func(t *testing.T, flags []string) {
		doomed, other := newRig(t, flags), newRig(t, flags)
		var servers []server
		for _, r := range []*rig{doomed, other} {
			s := r.serve()
			s.call(t.Context(), "python", object{"code": sleeper, "run_in_background": true})
			r.await("no job and two spares", func() []string { return r.unlessRunning(7, 1) })
			servers = append(servers, s)
		}
		doomed.must(servers[0].process.Kill())
		doomed.await("left behind", func() []string {
			if len(doomed.processes()) > 0 {
				return doomed.leftovers()
			}
			return doomed.containers()
		})
		a := servers[1].call(t.Context(), "job_output", object{"job_id": "python-1"})
		if a.Status != "running" {
			t.Errorf("the other server's job is %+v", a)
		}
		other.await("the other server lost a process", func() []string { return other.unlessRunning(7, 1) })
		other.must(servers[1].Close())
		other.await("left behind", other.leftovers)
	})
}

func TestMemoryStaysFlatUnderAFlood(t *testing.T) {
	r := newRig(t, testenv.Backend(t, "native"))
	for _, json := range []string{"--json=false", "--json"} {
		cmd := r.command("python", json, "--timeout", "0", "-c", "for _ in range(500): print('x' * 999999)")
		cmd.Stdout = io.Discard
		if peak, err := testenv.RunForPeak(cmd); err != nil || peak == 0 || peak > 60 {
			t.Errorf("%s: %v, with %.1f MB", json, err, peak)
		}
	}
}

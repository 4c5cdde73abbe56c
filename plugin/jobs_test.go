package plugin_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
)

func (d *desk) start(code string) object {
	d.Helper()
	return object{"job_id": d.do("python", object{"code": code, "run_in_background": true}).JobID}
}

func (d *desk) awaitFile(name string) {
	d.Helper()
	testenv.Await(d, name+" exists", func() bool { _, err := os.Stat(d.path(name)); return err == nil })
}

func waiting(job object) object {
	return object{"job_id": job["job_id"], "wait": true, "timeout_ms": 60000}
}

func TestJobOutputIsIncremental(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	job := d.start(`
import os, time
os.write(1, b"a\xe7\x95")
while not os.path.exists("go"):
    time.sleep(0.01)
os.write(1, b"\x8cb")
raise SystemExit(3)`)
	var r reply
	for r.Stdout.Text == "" {
		r = d.do("job_output", object{"job_id": job["job_id"], "wait": true, "timeout_ms": 10})
		if r.Status != "running" {
			t.Fatalf("%+v", r)
		}
	}
	if r.Stdout.Text != "a" {
		t.Errorf("half a character was read as %q", r.Stdout.Text)
	}
	if r := d.do("job_list", nil); r.Text != "python-1 [running] import os, time" {
		t.Errorf("the list is %q", r.Text)
	}
	if err := os.WriteFile(d.path("go"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"界b", "(no new output)"} {
		r := d.do("job_output", waiting(job))
		if r.Text != text+"\n[status: completed]\n[exit code: 3]" || *r.ExitCode != 3 {
			t.Errorf("%+v", r)
		}
	}
}

func TestJobStatesWhatItDropped(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	r := d.do("job_output", waiting(d.start("print('x' * 5000000, 'END')")))
	spilled, _ := os.ReadFile(r.Stdout.SpillPath)
	if !strings.Contains(r.Text, " bytes omitted ") || !strings.HasSuffix(r.Stdout.Text, "END\n") ||
		len(spilled) != 5000005 || len(r.Text) >= 48000 {
		t.Errorf("%d bytes spilled, and %d of text", len(spilled), len(r.Text))
	}
}

func TestJobLimitAndKill(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	const sleep = "import time; time.sleep(300)"
	var job object
	for range 10 {
		job = d.start(sleep)
	}
	_, err := d.try(python, object{"code": sleep, "run_in_background": true, "save_to": "x.py"})
	d.refuses(err, "busy", "10 jobs", "job_kill")
	d.untouched()

	d.do("job_kill", job)
	if r := d.do("job_output", waiting(job)); r.Status != "killed" || r.Signal != "SIGKILL" {
		t.Errorf("%+v", r)
	}
	r := d.do("python", object{"code": sleep, "run_in_background": true, "save_to": "x.py"})
	if _, err := os.Stat(d.path("x.py")); err != nil || r.JobID != "python-11" {
		t.Errorf("%v, %+v", err, r)
	}
}

func TestJobsBelongToTheirOwner(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	// The kernel releases the lock only when the program has ended.
	job := d.start("import fcntl, time; f = open('held', 'w'); fcntl.flock(f, 2); open('beat', 'w'); time.sleep(600)")
	for _, tool := range []string{"job_output", "job_kill"} {
		_, err := d.try(scoped(tool, plugin.Scope{Owner: "another"}), job)
		d.refuses(err, "not_found", fmt.Sprint(job["job_id"]))
	}
	d.awaitFile("beat")
	if r := d.do("job_output", job); r.Status != "running" {
		t.Fatalf("%+v", r)
	}

	lock := flock.New(d.path("held"))
	defer lock.Close()
	freeBefore, _ := lock.TryLock()
	_ = d.Close()
	if freeAfter, err := lock.TryLock(); freeBefore || !freeAfter {
		t.Errorf("the job's lock was free before Close: %v; after it: %v (%v)", freeBefore, freeAfter, err)
	}
	_, err := d.try(python, object{"code": "pass"})
	d.refuses(err, "unavailable", "shutting down")
}

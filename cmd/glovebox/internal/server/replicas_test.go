package server_test

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func (s *site) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer listener.Close()
	return listener.Addr().String()
}

func TestAnyReplicaAnswers(t *testing.T) {
	one := newSite(t)
	one.certify()
	first, second := one.freeAddress(), one.freeAddress()
	one.configure("tls_cert = 'cert.pem'\ntls_key = 'key.pem'\nmax_running = 8", one.tenant("alice"), one.tenant("bob"))
	two := new(*one)
	two.log = "second.log"
	one.start("--listen", first, "--peers", first, "--peers", second)
	two.start("--listen", second, "--peers", first, "--peers", second)

	here, there := one.startJob("alice", "here"), two.startJob("alice", "there")
	if here.JobID == there.JobID {
		t.Fatalf("both jobs are %s", here.JobID)
	}
	for _, s := range []*site{one, two} {
		if jobs := s.call("alice", "job_list", nil); strings.Count(jobs.body, "running") != 2 {
			t.Errorf("the jobs are %v", jobs)
		}
		expect(t, s.send("alice", "GET", "/v1/runs", ""), 200, here.RunID, there.RunID)
		expect(t, s.call("bob", "job_output", object{"job_id": here.JobID}), 404)
		expect(t, s.send("bob", "DELETE", "/v1/runs/"+here.RunID, ""), 404)
	}
	for _, version := range []string{"2025-06-18", "2026-07-28"} {
		agent := two.connect("alice", version)
		if text, _ := agent.call("job_output", object{"job_id": here.JobID}); !strings.Contains(text, "running]") {
			t.Errorf("%s: got %q", version, text)
		}
	}
	expect(t, one.call("alice", "repl", object{"code": "total = 41"}), 200, `"fresh":true`)
	for _, s := range []*site{two, one} {
		expect(t, s.call("alice", "repl", object{"code": "total + 1"}), 200, `42\n`, `"fresh":false`)
	}
	expect(t, one.send("alice", "DELETE", "/v1/runs/"+there.RunID, ""), 200)
	relayed := expect(t, one.ending("alice", there), 200, `"aborted":true`)
	if !strings.Contains(one.auditLinesOf(relayed), "job_output") {
		t.Error("the request's id is not that of its audit lines")
	}

	// A replica that drains still answers for its jobs. Once it has gone, so have they.
	one.must(one.cmd.Process.Signal(syscall.SIGTERM))
	testenv.Await(t, "readyz to fail", func() bool { return one.send("", "GET", "/readyz", "").code == 503 })
	expect(t, two.call("alice", "job_kill", object{"job_id": here.JobID}), 200, "killed")
	testenv.Await(t, "the exit", one.gone)
	expect(t, two.ending("alice", here), 404)
}

package server_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestOverlappingUploadsShareTheDiskLimit(t *testing.T) {
	const parts, partSize = 9, 500_000
	s := newSite(t)
	alice := s.member("alice")
	alice.Config.Policy.Disk = 5 << 20
	s.must(s.embed(time.Minute).Apply(server.Team{Tenants: []config.TenantConfig{alice}}))
	var uploads []net.Conn
	for i := range 10 {
		uploads = append(uploads, s.begin("alice", fmt.Sprint("PUT /v1/files/", i), parts*partSize))
	}
	for range parts {
		for _, upload := range uploads {
			_, _ = io.WriteString(upload, strings.Repeat("x", partSize)) // One that was refused may be closed.
		}
		time.Sleep(150 * time.Millisecond) // Together these outlast a tracker's measure of the workspace.
	}
	statuses := map[int]int{}
	for _, upload := range uploads {
		statuses[receive(upload).code]++
	}
	stored, _ := os.ReadDir(s.path("alice"))
	if statuses[201] != 1 || statuses[413] != 9 || len(stored) != 1 {
		t.Fatalf("got the statuses %v, and the files %v", statuses, stored)
	}
	// What was refused is given back, and a file may take the place of one as large.
	expect(t, s.send("alice", "PUT", "/v1/files/small", strings.Repeat("x", partSize)), 201)
	expect(t, s.send("alice", "PUT", "/v1/files/"+stored[0].Name(), strings.Repeat("y", parts*partSize)), 200)
	expect(t, s.send("alice", "PUT", "/v1/files/more", strings.Repeat("x", partSize)), 413)
}

func TestMCPListsAreNotForSharedCaches(t *testing.T) {
	s := newSite(t)
	s.embed(time.Minute, "alice")
	list, err := s.connect("alice", "").ListTools(t.Context(), nil)
	if err != nil || list.CacheScope != "private" {
		t.Errorf("got %+v, %v", list, err)
	}
}

func TestNativeServesOnlyWhatItCanKeepApart(t *testing.T) {
	s := newSite(t)
	s.backend = "native"
	s.configure("full_enforcement = true", s.tenant("alice"), s.tenant("bob"))
	s.start()
	s.write("bob/secret", "")
	look := fmt.Sprintf("import os; print([os.path.exists(p) for p in (%q, %q)])",
		s.path("bob/secret"), s.path("team.toml"))
	expect(t, s.python("alice", look), 200, "[False, False]", `"enforcement":"full"`)
	expect(t, s.python("bob", look), 200, "[True, False]")

	s.configure(s.tenant("alice"), s.tenant("bob"))
	s.reload("needs a container backend")
	// Any file of the system will do for a secret that programs could read.
	s.configure("full_enforcement = true", s.tenant("alice"),
		"[secrets.a]\nhosts = ['a.test']\nfile = '/etc/debian_version'")
	s.reload("every tenant could see /etc/debian_version")
}

func TestSandboxesThatComeAndGoHoldTheirPlace(t *testing.T) {
	for _, spares := range []int{0, 1} {
		s := newSite(t)
		s.configure(s.tenant("alice", "max_running = 1"))
		s.start("--pool", strconv.Itoa(spares))
		most := 0
		for i := range 12 {
			// Some calls are dropped while their sandbox starts, and others end by themselves.
			const short = 30 * time.Millisecond
			patience := []time.Duration{short, short, short, time.Minute}
			ctx, drop := context.WithTimeout(t.Context(), patience[i%len(patience)])
			call := s.request("alice", "POST", "/v1/tools/python", strings.NewReader(`{"code": "pass"}`))
			if a := s.do(call.WithContext(ctx)); ctx.Err() == nil {
				expect(t, a, 200)
			}
			drop()
			most = max(most, testenv.Containers(t, s.path("alice"), "exited", "removing", "dead"))
		}
		if most > 1+spares {
			t.Errorf("with %d spares, there were %d containers at once", spares, most)
		}
	}
}

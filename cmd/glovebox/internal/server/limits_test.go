package server_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
)

func TestOverlappingUploadsShareTheDiskLimit(t *testing.T) {
	const parts, partSize = 9, 500_000
	s := newSite(t)
	alice := s.member("alice")
	alice.Config.Policy.Disk = 5 << 20
	s.must(s.embed(time.Minute).Apply(server.Team{Members: []config.Member{alice}}))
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

//go:build unix

package docker

import (
	"os"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestAnotherUserReachesAMountInRootsHome(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"DOCKER", "PODMAN"} {
		r, dir := newRig(t, variable, ""), testenv.SharedDir(t)
		must(t, os.WriteFile(dir+"/file", []byte("read"), 0o644))
		// A link puts the mount there, and leaves the host's /root alone.
		spec := r.spec(can+"cat /root/.cache/state/file; echo; can 'echo > /root/new'", backend.Mount{Path: dir})
		spec.UID, spec.GID, spec.Links = 1001, 1001, []backend.Link{{Path: "/root/.cache/state", Target: dir}}
		r.expect(t, spec, "read no")
	}
}

func TestSupplementaryGroups(t *testing.T) {
	testenv.Root(t)
	const member, stranger = 4401, 4402
	before, err := os.Getgroups()
	must(t, err)
	must(t, syscall.Setgroups([]int{member}))
	defer func() { must(t, syscall.Setgroups(before)) }()
	dir := testenv.SharedDir(t)
	for name, gid := range map[string]int{"/ours": member, "/theirs": stranger} {
		must(t, os.WriteFile(dir+name, nil, 0o040))
		must(t, os.Chown(dir+name, 4400, gid))
	}
	for _, variable := range []string{"DOCKER", "PODMAN"} {
		r := newRig(t, variable, "")
		spec := r.spec(can+"cd "+dir+"; can 'cat ours'; can 'cat theirs'", backend.Mount{Path: dir})
		r.expect(t, spec, "yes no")
		spec.UID, spec.GID = 1001, 1001 // who is not the caller
		r.expect(t, spec, "no no")
	}
}

// A Windows folder shows a container every file as readable, so the cover must not depend on one of ours.
func TestWindowsCoverDeniesReading(t *testing.T) {
	t.Parallel()
	r := altered(t, inCreate(`"Source":"[^"]*/unreadable"`, `"Source":"`+writeOnlyFile+`"`), nil)
	dir := testenv.SharedDir(t)
	must(t, os.WriteFile(dir+"/hidden", nil, 0o666))
	must(t, os.WriteFile(dir+"/shown", nil, 0o666))
	script := can + "cd " + dir + "; stat -c %a hidden; can 'cat hidden'; can ': >> hidden'; can 'cat shown'"
	spec := r.spec(script,
		backend.Mount{Path: dir, Access: backend.ReadWrite},
		backend.Mount{Path: dir + "/hidden", Access: backend.Hidden})
	r.expect(t, spec, "200 no no yes")
}

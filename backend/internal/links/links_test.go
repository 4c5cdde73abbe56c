//go:build unix

package links

import (
	"fmt"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
)

func TestMountsRepeatTheTargetsAccess(t *testing.T) {
	mounts := []backend.Mount{
		{Path: "/d/w", Access: backend.ReadWrite},
		{Path: "/d/w/a/.env", Access: backend.Hidden},
		{Path: "/d/w/ro"},
	}
	for link, want := range map[backend.Link]string{
		{Path: "/l", Target: "/d/w"}: "[{{/l 1 } /d/w} {{/l/a/.env 2 } /d/w/a/.env} {{/l/ro 0 } /d/w/ro}]",
		{Path: "/l", Target: "/d"}: "[{{/l/w 1 } /d/w} {{/l/w/a/.env 2 } /d/w/a/.env} " +
			"{{/l/w/ro 0 } /d/w/ro}]",
		{Path: "/tmp/l", Target: "/d/w/a"}:   "[{{/tmp/l 1 } /d/w/a} {{/tmp/l/.env 2 } /d/w/a/.env}]",
		{Path: "/l", Target: "/d/w/ro/x"}:    "[{{/l 0 } /d/w/ro/x}]",
		{Path: "/l", Target: "/d/w/a/.env"}:  "[]",
		{Path: "/l", Target: "/elsewhere"}:   "[]",
		{Path: "/d/w/l", Target: "/d/w/ro"}:  "[]",
		{Path: "/d", Target: "/d/w/ro"}:      "[]",
		{Path: "/tmp", Target: "/d/w/ro"}:    "[]",
		{Path: "/proc/l", Target: "/d/w/ro"}: "[]",
	} {
		all := Mounts(backend.Spec{Mounts: mounts, Links: []backend.Link{link}})
		if got := fmt.Sprint(all[len(mounts):]); got != want {
			t.Errorf("%v: got %s, want %s", link, got, want)
		}
	}
}

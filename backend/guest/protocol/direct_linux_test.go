package protocol

import (
	"errors"
	"io"
	"os"
	"reflect"
	"testing"
)

func TestADirectLinkEndsThoughTheGuestKeepsItOpen(t *testing.T) {
	guest, socket, err := NewDirect()
	if err != nil {
		t.Fatal(err)
	}
	defer guest.Close()
	host, err := AcceptDirect(socket)
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	last := Notices{{Change: Change{Op: Remove, Path: "/a"}, Asked: true}}
	_ = guest.Send(last)
	host.Shutdown()
	if got, err := received(host.Peer); !reflect.DeepEqual(got, []any{last}) || !errors.Is(err, io.EOF) {
		t.Errorf("the host got %v, %v", got, err)
	}
	if answer := guest.Exchange(Question{}); answer != nil {
		t.Errorf("a later question got %v", answer)
	}
}

func TestAPipeIsNoDirectLink(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if _, err := AcceptDirect(r); !errors.Is(err, ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

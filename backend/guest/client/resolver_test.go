package client

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// allowedZone is a Network in which only the names below allowed.test resolve.
type allowedZone struct{ Network }

func (allowedZone) Resolve(_ context.Context, name string, _ bool) []uint16 {
	if strings.HasSuffix(name, ".allowed.test") {
		return []uint16{5432}
	}
	return nil
}

func queryFor(name string, kind dnsmessage.Type) []byte {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}
	query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	return query
}

func TestResolver(t *testing.T) {
	var r resolver
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		want string
	}{
		{"A.allowed.test.", dnsmessage.TypeA, "{127, 128, 0, 1}"},
		{"b.allowed.test.", dnsmessage.TypeA, "{127, 128, 0, 2}"},
		{"a.allowed.test.", dnsmessage.TypeA, "{127, 128, 0, 1}"},
		{"a.allowed.test.", dnsmessage.TypeAAAA, "RCodeSuccess"},
		{"other.test.", dnsmessage.TypeA, "RCodeNameError"},
		{"other.test.", dnsmessage.TypeTXT, "RCodeNameError"},
		{"2.0.128.127.in-addr.arpa.", dnsmessage.TypePTR, `"b.allowed.test."`},
		{"3.0.128.127.in-addr.arpa.", dnsmessage.TypePTR, "RCodeNameError"},
	} {
		answer, err := r.answer(t.Context(), queryFor(c.name, c.kind), allowedZone{})
		var reply dnsmessage.Message
		if err != nil || reply.Unpack(answer.message) != nil || !strings.Contains(reply.GoString(), c.want) {
			t.Errorf("%s %s: got %#v, %v", c.name, c.kind, &reply, err)
		}
	}
}

// Whatever a program sends to the resolver, any answer is a small, valid one, and only allowed names get addresses.
func FuzzResolver(f *testing.F) {
	for _, name := range []string{"a.allowed.test.", "other.test.", "localhost.", "1.0.128.127.in-addr.arpa.", "."} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypePTR} {
			query := queryFor(name, kind)
			f.Add(query)
			f.Add(query[:len(query)-3])
			f.Add(append(query[:12:12], 0xc0, 12, 0, 1, 0, 1)) // The name points at itself.
		}
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		var r resolver
		answer, err := r.answer(t.Context(), query, allowedZone{})
		if err != nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(answer.message); err != nil || !reply.Response || len(answer.message) > 512 {
			t.Fatalf("%q: %v", answer.message, err)
		}
		if answer.address != (netip.Addr{}) && !strings.HasSuffix(r.hostAt(answer.address.String()), ".allowed.test") {
			t.Fatalf("%#v", &reply)
		}
	})
}

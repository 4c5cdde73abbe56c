package policy

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func mustRules(t *testing.T, texts string) (rules []Rule) {
	t.Helper()
	for text := range strings.FieldsSeq(texts) {
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func mustEndpoint(t *testing.T, target string) Endpoint {
	t.Helper()
	host, port, _ := net.SplitHostPort(target)
	e, err := ParseEndpoint(host, port)
	if err != nil {
		t.Fatal(target, err)
	}
	return e
}

func TestNetworkDecisions(t *testing.T) {
	const public = "93.184.216.34"
	for _, c := range []struct {
		allow, deny    string
		network        Network
		target, answer string
		refusal        string // empty if allowed
	}{
		{target: "a.test:8443", answer: public},
		{target: "a.test:443", answer: "64:ff9b::808:808"},
		{network: Network{}.ForPrograms(), target: "a.test:443", refusal: "--allow-net a.test:443"},
		{network: Network{Public: PublicAll}.ForPrograms(), target: "a.test:443", answer: public},
		{network: Network{Public: "typo"}, target: "a.test:443", refusal: "no rule"},

		{allow: "*.a.test:443", network: Network{Public: PublicNone}, target: "b.a.test:443", answer: public},
		{allow: "*.a.test:443", network: Network{Public: PublicNone}, target: "B.A.TEST.:443", answer: public},
		{allow: "*.a.test:443", network: Network{Public: PublicNone}, target: "a.test:443",
			refusal: "--allow-net a.test:443"},
		{allow: "*.a.test:443", network: Network{Public: PublicNone}, target: "xa.test:443",
			refusal: "--allow-net xa.test:443"},
		{allow: "*.a.test:443", network: Network{Public: PublicNone}, target: "b.a.test:8443",
			refusal: "--allow-net b.a.test:8443"},
		{allow: "10.0.0.0/8", network: Network{Public: PublicNone}, target: "data.a.test:443", refusal: "no rule"},

		{target: "127.1:80", refusal: "loopback address; add --allow-net 127.0.0.1:80"},
		{target: "2130706433:80", refusal: "--allow-net 127.0.0.1:80"},
		{target: "0x7f.1:80", refusal: "--allow-net 127.0.0.1:80"},
		{target: "[::ffff:127.0.0.1]:80", refusal: "--allow-net 127.0.0.1:80"},
		{target: "0.0.0.0:80", refusal: "loopback"},
		{target: "app.localhost:80", refusal: "loopback"},
		{target: "169.254.169.254:80", refusal: "link-local"},
		{target: "100.100.100.200:80", refusal: "reserved"},
		{target: "[64:ff9b::a00:1]:80", refusal: "private"},
		{target: "[2002:7f00:1::]:80", refusal: "reserved"},
		{allow: "127.0.0.1", target: "0x7f.1:80"},
		{allow: "127.0.0.1", target: "localhost:80"},
		{allow: "localhost:8000-8099", target: "127.0.0.1:8000"},
		{allow: "localhost:8000-8099", target: "[::1]:8099"},
		{allow: "localhost:8000-8099", target: "localhost:8100", refusal: "--allow-net localhost:8100"},
		{allow: "localhost:8000-8099", target: "localhost:80", refusal: "--allow-net localhost:80"},
		{allow: "localhost", target: "127.0.0.2:80", refusal: "loopback"},
		{allow: "127.0.0.1:1-65535", deny: "localhost:20-25", target: "127.0.0.1:22", refusal: "localhost:20-25"},
		{allow: "127.0.0.1", target: "[64:ff9b::7f00:1]:80", refusal: "reserved"},
		{allow: "0.0.0.0/0 ::/0", target: "169.254.169.254:80", refusal: "link-local"},
		{allow: "0.0.0.0/0 ::/0", target: "[fd00::1]:80", refusal: "private"},
		{allow: "a.test", target: "a.test:443", answer: "10.0.0.1"},
		{allow: "*.a.test", target: "b.a.test:443", answer: "10.0.0.1", refusal: "private address 10.0.0.1"},
		{allow: "*.a.test 10.0.0.0/8", network: Network{Public: PublicNone}, target: "b.a.test:443",
			answer: "10.0.0.1"},

		{allow: "a.test", deny: "*.test", target: "a.test:443", refusal: "--deny-net *.test"},
		{deny: "a.test", target: "a.test:8443", refusal: "--deny-net a.test"},
		{deny: "a.test:80", target: "a.test:443", answer: public},
		{allow: "a.test", deny: "10.0.0.0/8", target: "a.test:443", answer: public + " ::ffff:10.0.0.1",
			refusal: "--deny-net 10.0.0.0/8"},

		{target: "a.test:443", answer: "fdfe::1 198.18.0.7", refusal: "--fake-ip"},
		{network: Network{FakeIP: true}, target: "a.test:443", answer: "198.19.0.7"},
		{network: Network{FakeIP: true}, target: "198.18.0.7:443", refusal: "reserved"},
		{network: Network{FakeIP: true}, target: "a.test:443", answer: "10.0.0.1", refusal: "private"},
	} {
		c.network.Allow, c.network.Deny = mustRules(t, c.allow), mustRules(t, c.deny)
		e := mustEndpoint(t, c.target)
		verdict := c.network.CheckHost(e)
		if c.answer != "" && verdict.Allowed {
			var addrs []netip.Addr
			for text := range strings.FieldsSeq(c.answer) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			_, verdict = c.network.CheckAddrs(e, addrs)
		}
		if verdict.Allowed != (c.refusal == "") || !strings.Contains(verdict.Reason, c.refusal) {
			t.Errorf("%+v: got %+v", c, verdict)
		}
	}
}

func TestOpenPorts(t *testing.T) {
	n := Network{
		Allow: mustRules(t, "localhost:7-10 127.0.0.0/8:9 *.a.test:1-65535 b.test"),
		Deny:  mustRules(t, "127.0.0.1:8 no.a.test"), Public: PublicNone,
	}
	for host, want := range map[string][]uint16{
		"localhost": {7, 9, 10}, "x.a.test": {443, 80, 1, 2}, "b.test": {443, 80}, "no.a.test": nil, "a.test": nil,
	} {
		if got := n.OpenPorts(mustEndpoint(t, host+":1"), 4); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", host, got, want)
		}
	}
}

func TestParsePublic(t *testing.T) {
	if got, err := ParsePublic(" HTTP-Request "); got != PublicHTTPRequest || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := ParsePublic("true"); err == nil || !strings.Contains(err.Error(), "none, http_request or all") {
		t.Errorf("got %v", err)
	}
}

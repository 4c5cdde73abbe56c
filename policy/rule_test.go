package policy

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestParseRule(t *testing.T) {
	for text, want := range map[string]string{
		" Example.COM. \r\n": "example.com", "*.Bücher.test:8443": "*.xn--bcher-kva.test:8443",
		"_a.b-.test": "_a.b-.test",
		"::1":        "::1", "[::1]": "::1", "[0::1]:80": "[::1]:80", "::ffff:10.0.0.1": "10.0.0.1",
		"10.0.0.1/32":         "10.0.0.1",
		"localhost:8000-8099": "localhost:8000-8099", "[::1]:80-80": "[::1]:80",
		"10.0.0.0/8:5432": "10.0.0.0/8:5432", "fd00::/8:80": "[fd00::/8]:80", "[fd00::/8]:80": "[fd00::/8]:80",
	} {
		if rule, err := ParseRule(text); err != nil || rule.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, rule, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "missing", "*": "--public-net all", "https://u:hunter2@a.test:8/x": `write "a.test:8"`,
		"a.test/x": "no path", "a.test:90-80": "write 80-90", "a.test:80-": "1 to 65535", "a.test:1-2-3": "1 to 65535",
		".a.test": `"*.a.test"`, "a.*.test": "first label", "a.test:0": "1 to 65535", "a.test:": "1 to 65535",
		"a.test,b.test": "of its own", "10.0.0.5/8": "10.0.0.0/8", "010.0.0.1": "8.0.0.1", "8080": "after a colon",
		"*.10.0.0.1": "no subdomains", "a..test": "not a valid", "a b": "character", "fe80::1%eth0": "zone",
	} {
		if _, err := ParseRule(text); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestNameRulesMatchWholeLabels(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	labels := func() (l []string) {
		for range 1 + random.IntN(3) {
			l = append(l, []string{"a", "aa", "ü"}[random.IntN(3)])
		}
		return l
	}
	spell := func(l []string) string {
		name := strings.Join(l, ".")
		return []string{name, strings.ToUpper(name), name + ".",
			strings.ReplaceAll(name, "ü", "xn--tda")}[random.IntN(4)]
	}
	for range 5000 {
		base, host, wildcard := labels(), labels(), []string{"", "*."}[random.IntN(2)]
		rulePort, port := []string{"", ":443", ":81"}[random.IntN(3)], []string{":80", ":443", ":81"}[random.IntN(3)]
		rule, e := mustRules(t, wildcard+spell(base)+rulePort)[0], mustEndpoint(t, spell(host)+port)
		want := slices.Equal(base, host)
		if wildcard != "" {
			want = len(host) > len(base) && slices.Equal(host[len(host)-len(base):], base)
		}
		want = want && (rulePort == port || rulePort == "" && port != ":81")
		if rule.Matches(e) != want || mustRules(t, rule.String())[0] != rule {
			t.Fatalf("%s against %s: want %v", rule, e, want)
		}
		if want && (Network{Allow: []Rule{rule}, Deny: []Rule{rule}}).CheckHost(e).Allowed {
			t.Fatalf("denying %s left %s open", rule, e)
		}
	}
}

func TestAddressesAreJudgedAlikeAndTheSuggestedRuleWorks(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 3000 {
		n := random.Uint32()
		addr := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n)))
		e := mustEndpoint(t, addr.String()+":81")
		for _, host := range []string{
			fmt.Sprint(n), fmt.Sprintf("0x%X.", n), fmt.Sprintf("0%o.%d", n>>24, n&0xffffff), "::ffff:" + addr.String(),
		} {
			if got := mustEndpoint(t, net.JoinHostPort(host, "81")); got != e {
				t.Fatalf("%s is %s, want %s", host, got, e)
			}
		}
		network := Network{Public: PublicNone}
		_, suggestion, _ := strings.Cut(network.CheckHost(e).Reason, "--allow-net ")
		if network.Allow = mustRules(t, suggestion); !network.CheckHost(e).Allowed {
			t.Fatalf("%q does not allow %s", suggestion, e)
		}
		prefix, _ := addr.Prefix(random.IntN(33))
		if network.Deny = mustRules(t, prefix.String()); network.CheckHost(e).Allowed {
			t.Fatalf("denying %s left %s open", prefix, e)
		}
	}
}

package registry

import (
	"context"
	"html"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	probeTimeout = 5 * time.Second
	maxSteps     = 4
	maxPage      = 256 << 10
)

// crate fills in the address that a Cargo registry gives for its downloads.
var crate = strings.NewReplacer("{crate}", "itoa", "{version}", "1.0.0", "{prefix}", "it/oa", "{lowerprefix}", "it/oa")

// downloadHosts returns the hosts to which a registry sends downloads. It asks for a well-known package as the tool
// would, and connects to nothing but the registry.
func (r Resolver) downloadHosts(ctx context.Context, t tool, registry *url.URL) (hosts []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	first, _ := gate.Endpoint(registry)
	config := r.Gate
	config.Network.Allow, config.Network.Public = Access{Hosts: []string{first.String()}}.Rules(), policy.PublicNone
	through := gate.New(config)
	defer through.Close()
	for _, probe := range t.probes {
		at := registry.JoinPath(probe)
		for step := 0; at != nil && step < maxSteps; step++ {
			if to, _ := gate.Endpoint(at); to != first {
				if r.mayAllow(ctx, first, to) {
					hosts = append(hosts, to.String())
				}
				break
			}
			if at, err = next(ctx, through, t, at); err != nil {
				return hosts, err
			}
		}
		if len(hosts) > 0 {
			break
		}
	}
	return hosts, nil
}

// next returns where a page leads, by a redirect or by its first link, or nil.
func next(ctx context.Context, through *gate.Gate, t tool, page *url.URL) (*url.URL, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := through.RoundTrip(request, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	link := response.Header.Get("Location")
	if response.StatusCode == http.StatusOK && t.link != "" {
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxPage))
		if match := regexp.MustCompile(t.link).FindSubmatch(body); match != nil {
			link = html.UnescapeString(strings.ReplaceAll(string(match[1]), `\/`, "/"))
		}
		if strings.HasSuffix(page.Path, "/config.json") && link != "" && !strings.Contains(link, "{") {
			link += "/{crate}/{version}/download"
		}
	}
	if target, err := page.Parse(crate.Replace(link)); err == nil && link != "" {
		if _, err := gate.Endpoint(target); err == nil {
			return target, nil
		}
	}
	return nil, nil //nolint:nilnil // The trail ends here.
}

// mayAllow reports whether a registry may open another host to programs: a public one, or one as near as it is itself.
// So no registry leads to a metadata service, and no public one into the user's network.
func (r Resolver) mayAllow(ctx context.Context, registry, to policy.Endpoint) bool {
	public := policy.Network{Public: policy.PublicAll, FakeIP: r.Gate.Network.FakeIP}
	near := r.lookUp(ctx, registry)
	return !slices.ContainsFunc(r.lookUp(ctx, to), func(addr netip.Addr) bool {
		_, verdict := public.CheckAddrs(to, []netip.Addr{addr})
		return !verdict.Allowed && !slices.ContainsFunc(near, func(own netip.Addr) bool {
			return addr.IsLoopback() && own.IsLoopback() || addr.IsPrivate() && (own.IsPrivate() || own.IsLoopback())
		})
	})
}

// lookUp returns no address for a name that only an upstream proxy can resolve.
func (r Resolver) lookUp(ctx context.Context, e policy.Endpoint) []netip.Addr {
	addrs := e.Addrs()
	if addrs == nil && r.Gate.Lookup != nil {
		addrs, _ = r.Gate.Lookup(ctx, e.Host())
	} else if addrs == nil && !r.Gate.Network.ProxyDNS {
		addrs, _ = net.DefaultResolver.LookupNetIP(ctx, "ip", e.Host())
	}
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	return addrs
}

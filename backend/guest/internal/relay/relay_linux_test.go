package relay

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

func TestTheProxyServesTheProgramsOwnPortAndSendsTheRestOn(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	host, guest := protocol.NewHost(near, nil), protocol.NewGuest(far, far, nil)
	go guest.Serve(nil)                            //nolint:errcheck // it ends with the test
	go host.Serve(func(m protocol.Message) error { //nolint:errcheck // likewise
		line, _, _ := strings.Cut(string(m.Body.(protocol.Proxied).Head), " HTTP/")
		go func() {
			_, _ = io.WriteString(m.Conn, "HTTP/1.0 200 OK\r\n\r\nthe host got "+line)
			_ = m.Conn.Close()
		}()
		return nil
	})
	r := New(guest, "", func(family, kind int) (int, error) { return unix.Socket(family, kind|unix.SOCK_NONBLOCK, 0) })
	defer r.Close()
	proxy, _ := url.Parse(r.OfferProxy())
	r.Begin(protocol.Connected{})
	own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "the program got "+r.RequestURI)
	}))
	defer own.Close()

	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(proxy)}}
	// The second request must not follow the first to the program's server.
	for _, c := range [][2]string{
		{own.URL + "/a?b", "the program got /a?b"}, {"http://a.test/c", "the host got GET http://a.test/c"},
	} {
		answer, err := client.Get(c[0])
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(answer.Body)
		if _ = answer.Body.Close(); string(got) != c[1] {
			t.Errorf("got %q, want %q", got, c[1])
		}
	}
	port := uint16(own.Listener.Addr().(*net.TCPAddr).Port)
	if got := r.TakeOwnPorts(); !slices.Equal(got, []uint16{port}) {
		t.Errorf("it reached itself on %v, want %d", got, port)
	}
	if ports := r.Ports(); !slices.Contains(ports, port) || slices.Contains(ports, r.proxy.endpoint.Port()) {
		t.Errorf("it listens on %v, want %d and not the proxy's", ports, port)
	}
}

package agents

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// asTheService has the model stand where the application's own service would, and unsets the base URL. glovebox then
// reaches it by the service's name and over TLS, through a proxy on loopback that leads nowhere else.
func (u *user) asTheService() {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	u.must(err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{u.service}, NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	u.must(err)
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}

	proxy, err := u.model.Listen()
	u.must(err)
	u.Cleanup(func() { _ = proxy.Close() })
	server := http.Server{Handler: u.model, ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute}
	go server.Serve(tunnels{proxy, u.service, config}) //nolint:errcheck // It ends with the listener.

	u.save(u.home+"/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	u.save(u.home+"/.config/glovebox/config.toml", "proxy_dns = true\nca_file = '~/ca.pem'\n")
	u.env = slices.DeleteFunc(u.env, func(entry string) bool { return strings.HasPrefix(entry, u.baseURL+"=") })
	u.env = append(u.env, "https_proxy=http://"+proxy.Addr().String())
}

// tunnels is a proxy whose every tunnel to host ends here, in TLS.
type tunnels struct {
	net.Listener
	host   string
	config *tls.Config
}

func (t tunnels) Accept() (net.Conn, error) {
	for {
		conn, err := t.Listener.Accept()
		if err != nil {
			return nil, err
		}
		request := make([]byte, 4096)
		if _, _ = conn.Read(request); strings.HasPrefix(string(request), "CONNECT "+t.host+":443 ") {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			return tls.Server(conn, t.config), nil
		}
		_ = conn.Close()
	}
}

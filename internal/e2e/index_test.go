package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// An index is a package index on loopback.
type index struct {
	*httptest.Server
	// prefix keeps it apart from an earlier index on the same port.
	prefix string
	mu     sync.Mutex // held to add a file, and by the server
	files  map[string][]byte
	// before, if set, sees each request first, and returns false if it has answered.
	before   atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	requests sync.Map // of paths' last parts, to *atomic.Int32
}

func (u *user) newIndex() *index {
	x := &index{prefix: "/" + rand.Text(), files: map[string][]byte{}}
	x.Server = httptest.NewServer(x)
	u.Cleanup(x.Close)
	u.flags = append(u.flags, "--package-index", x.URL+x.prefix+"/simple")
	return x
}

func (x *index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	x.count(name).Add(1)
	if before := x.before.Load(); before != nil && !(*before)(w, r) {
		return
	}
	x.mu.Lock()
	held := maps.Clone(x.files)
	x.mu.Unlock()
	if data, ok := held[name]; ok {
		_, _ = w.Write(data)
		return
	}
	page := ""
	for file, data := range held {
		if strings.HasPrefix(file, strings.ReplaceAll(name, "-", "_")+"-") {
			page += fmt.Sprintf("<a href=\"../../files/%s#sha256=%x\">%[1]s</a>\n", file, sha256.Sum256(data))
		}
	}
	if page == "" || !strings.HasPrefix(r.URL.Path, x.prefix+"/simple/") {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/html")
	_, _ = io.WriteString(w, page)
}

func (x *index) add(file string, data []byte) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.files[file] = data
}

func (x *index) count(name string) *atomic.Int32 {
	count, _ := x.requests.LoadOrStore(name, new(atomic.Int32))
	return count.(*atomic.Int32)
}

func (x *index) intercept(before func(http.ResponseWriter, *http.Request) bool) {
	x.before.Store(&before)
}

type files = map[string]string

func zipOf(contents files) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, text := range contents {
		file, _ := w.Create(name)
		_, _ = io.WriteString(file, text)
	}
	_ = w.Close()
	return archive.Bytes()
}

func wheelOf(name, version, tag string, contents files, requires ...string) []byte {
	info := name + "-" + version + ".dist-info/"
	contents[info+"WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: " + tag + "\n"
	contents[info+"METADATA"] = "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n"
	for _, requirement := range requires {
		contents[info+"METADATA"] += "Requires-Dist: " + requirement + "\n"
	}
	contents[info+"RECORD"] = ""
	return zipOf(contents)
}

// wheel adds a package whose module and command both give its version, and returns the file's name.
func (x *index) wheel(name, version string, requires ...string) string {
	file := name + "-" + version + "-py3-none-any.whl"
	x.add(file, wheelOf(name, version, "py3-none-any", files{
		name + ".py": fmt.Sprintf("version = %q\ndef main(): print(version)\n", version),
		name + "-" + version + ".dist-info/entry_points.txt": fmt.Sprintf("[console_scripts]\n%s = %[1]s:main\n", name),
	}, requires...))
	return file
}

// source adds a package that has no wheel, and whose build runs code.
func (x *index) source(name, code string) {
	wheel := wheelOf(name, "1.0", "py3-none-any", files{name + ".py": "version = 'built'\n"})
	x.add(name+"-1.0.zip", zipOf(files{
		name + "/pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
		name + "/backend.py": fmt.Sprintf(`%s
def build_wheel(folder, *_, **__):
    with open(folder + "/%s-1.0-py3-none-any.whl", "wb") as file:
        file.write(bytes.fromhex("%x"))
    return "%[2]s-1.0-py3-none-any.whl"
`, code, name, wheel),
	}))
}

// extension declares the little of Python's stable ABI that it uses, so it needs no headers.
const extension = `
struct method { const char *name; void *(*call)(void *, void *); int flags; const char *doc; };
struct module {
    long count; void *type, *init; long index; void *copy;
    const char *name, *doc; long size; struct method *methods; void *rest[4];
};
long PyLong_AsLong(void *);
void *PyLong_FromLong(long), *PyModule_Create2(struct module *, int);
static void *triple(void *self, void *n) { return PyLong_FromLong(3 * PyLong_AsLong(n)); }
static struct method methods[] = {{"triple", triple, 8, 0}, {0}};
static struct module module = {.count = 1, .name = "fast", .size = -1, .methods = methods};
void *PyInit_fast(void) { return PyModule_Create2(&module, 3); }
`

// compiled adds the package fast, which is a C extension, and returns the file's name.
func (x *index) compiled(u *user) string {
	library := filepath.Join(u.home, "fast.so")
	u.host("cc", "-shared", "-fPIC", "-nostdlib", "-o", library, u.write(filepath.Join(u.home, "fast.c"), extension))
	tag := "cp39-abi3-linux_" + strings.TrimSpace(u.host("uname", "-m"))
	file := "fast-1.0-" + tag + ".whl"
	x.add(file, wheelOf("fast", "1.0", tag, files{"fast.abi3.so": u.read(library)}))
	return file
}

// company is a host that only the company's proxy can reach. Go's own
// resolver sends no query for a name that ends so.
const company = "packages.company.onion"

// secure serves handler over HTTPS, as loopback and as company, and returns the file of its CA.
func (u *user) secure(handler http.Handler) (server *httptest.Server, caFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	u.must(err)
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	ca := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "company"},
		NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, SubjectKeyId: []byte{1}}
	root, err := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	u.must(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: company},
		NotBefore: from, NotAfter: until, DNSNames: []string{company}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	leaf, err := x509.CreateCertificate(rand.Reader, template, ca, key.Public(), key)
	u.must(err)
	server = httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	u.Cleanup(server.Close)
	rootPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root})
	return server, u.write(filepath.Join(u.home, "ca.pem"), string(rootPEM))
}

// behindProxy sets HTTPS_PROXY to a proxy that takes company to server, and counts its tunnels.
func (u *user) behindProxy(server *httptest.Server) *atomic.Int32 {
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tunnels.Add(1); r.Method != http.MethodConnect || r.Host != company+":443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, buffered, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, buffered); far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	u.Cleanup(proxy.Close)
	u.env = append(u.env, "HTTPS_PROXY="+proxy.URL, "GODEBUG=netdns=go")
	return &tunnels
}

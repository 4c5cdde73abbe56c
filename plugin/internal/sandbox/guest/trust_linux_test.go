package guest_test

import (
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
)

func TestFedorasBundleIsTrustedBesideTheOperators(t *testing.T) {
	testenv.Root(t)
	r := newRig(t)
	r.write("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "the system's")
	r.backend = binder{r.backend, "cp /etc/ld.so.cache " + r.dir + "/etc; mount --bind " + r.dir + "/etc /etc"}
	const code = "import os; print(open(os.environ['SSL_CERT_FILE']).read())"
	got := r.run(guest.Request{Source: []byte(code), CA: []byte("the operator's")})
	if got.stdout != "the system's\nthe operator's\n" {
		t.Errorf("got %q, %q", got.stdout, got.stderr)
	}
}

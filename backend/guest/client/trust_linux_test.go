package client_test

import (
	"testing"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestFedorasBundleIsTrustedBesideTheOperators(t *testing.T) {
	testenv.Root(t)
	r := newRig(t)
	r.write("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "the system's")
	r.backend = binder{r.backend, "cp /etc/ld.so.cache " + r.dir + "/etc; mount --bind " + r.dir + "/etc /etc"}
	const code = "import os; print(open(os.environ['SSL_CERT_FILE']).read())"
	got := r.run(program(protocol.Start{Source: []byte(code), CA: []byte("the operator's")}, nil))
	if got.stdout != "the system's\nthe operator's\n" {
		t.Errorf("got %q, %q", got.stdout, got.stderr)
	}
}

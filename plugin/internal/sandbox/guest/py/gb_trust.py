"""Makes programs trust the operator's certificate authority as well as the system's."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import gb_program as program

BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO")


def trust(authority: bytes) -> None:
    system = b""
    if bundle := next(filter(os.path.exists, BUNDLES), None):
        with open(bundle, "rb") as file:
            system = file.read()
    os.environ.update(dict.fromkeys(VARIABLES, program.keep("ca.pem", system + b"\n" + authority)))

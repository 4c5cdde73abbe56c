"""Makes programs trust the operator's certificate authority as well as the system's."""

import os

import gb_channel as channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableMapping

BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO")


def trust(authority: bytes, env: "MutableMapping[str, str]") -> None:
    system = channel.read_file(next(filter(os.path.exists, BUNDLES), ""), 1 << 26)
    env.update(dict.fromkeys(VARIABLES, channel.keep("ca.pem", system + b"\n" + authority)))

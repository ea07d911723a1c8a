"""Stands in for `ssl`, so that HTTP libraries import and can say whether to check a certificate. The host does TLS."""

import enum
from typing import Any, NoReturn

from skillbox.missing import NO_SOCKETS

# urllib3 refuses to load unless these look recent.
OPENSSL_VERSION = "OpenSSL 3.0.0 (absent: the host does TLS)"
OPENSSL_VERSION_INFO = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
HAS_SNI = HAS_NEVER_CHECK_COMMON_NAME = HAS_TLSv1_2 = HAS_TLSv1_3 = True

VerifyMode = enum.IntEnum("VerifyMode", {"CERT_NONE": 0, "CERT_OPTIONAL": 1, "CERT_REQUIRED": 2})
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = VerifyMode
Purpose = enum.Enum("Purpose", ["SERVER_AUTH", "CLIENT_AUTH"])
TLSVersion = enum.IntEnum(
    "TLSVersion", ["MINIMUM_SUPPORTED", "TLSv1", "TLSv1_1", "TLSv1_2", "TLSv1_3", "MAXIMUM_SUPPORTED"]
)
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLSv1, PROTOCOL_TLSv1_1, PROTOCOL_TLSv1_2, PROTOCOL_TLS_CLIENT = 3, 4, 5, 16
OP_NO_COMPRESSION = OP_NO_TICKET = OP_NO_SSLv2 = OP_NO_SSLv3 = OP_NO_TLSv1 = OP_NO_TLSv1_1 = 0
VERIFY_X509_PARTIAL_CHAIN = VERIFY_X509_STRICT = 0


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLWantReadError(SSLError):
    pass


class SSLWantWriteError(SSLError):
    pass


class SSLEOFError(SSLError):
    pass


class SSLSocket:
    pass


class SSLObject:
    pass


CertificateError = SSLCertVerificationError


class SSLContext:
    def __init__(self, protocol: int = PROTOCOL_TLS_CLIENT) -> None:
        self.protocol, self.verify_mode, self.check_hostname = protocol, CERT_REQUIRED, True
        self.options = self.verify_flags = 0
        self.post_handshake_auth = None

    def _left_to_the_host(self, *_: object, **__: object) -> None:
        """The host trusts the system's authorities, and those in its own settings."""

    load_default_certs = set_default_verify_paths = load_verify_locations = set_alpn_protocols = set_ciphers = (
        _left_to_the_host
    )

    def load_cert_chain(self, *_: object, **__: object) -> NoReturn:
        raise SSLError("a skill cannot present a client certificate")

    def wrap_socket(self, *_: object, **__: object) -> NoReturn:
        raise OSError(NO_SOCKETS)

    wrap_bio = wrap_socket


def create_default_context(*_: object, **__: object) -> SSLContext:
    return SSLContext()


def _create_unverified_context(*_: object, **__: object) -> SSLContext:
    context = SSLContext()
    context.verify_mode, context.check_hostname = CERT_NONE, False
    return context


def checks(context: Any) -> bool:
    return not (isinstance(context, SSLContext) and context.verify_mode == CERT_NONE)


_create_default_https_context = create_default_context
_create_stdlib_context = _create_unverified_context

"""asyncua, or the advice to install it."""

import logging

from kiteprior.errors import MissingExtraError

try:
    from asyncua import Client, ua
    from asyncua.crypto import security_policies, uacrypto
    from cryptography import x509
except ImportError:
    raise MissingExtraError("OPC UA", "opcua") from None

__all__ = ["Client", "security_policies", "ua", "uacrypto", "x509"]

# It logs a traceback at every outage, which the feed reports in a line.
logging.getLogger("asyncua").addHandler(logging.NullHandler())

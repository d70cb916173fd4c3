"""How strictly certificates are checked."""

import ssl


def as_hosts_check(trust: ssl.SSLContext) -> ssl.SSLContext:
    """From 3.13, Python refuses a private authority that has no `keyUsage`. Node and curl take it."""
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return trust

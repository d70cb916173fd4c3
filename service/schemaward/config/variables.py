"""The environment variables that bear on reaching any remote server. A launcher loads this, so it imports nothing."""

# Hosts trust these beside the usual authorities, so a server that works in a host needs them here too.
HOSTS_CA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
FILE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", *HOSTS_CA_VARIABLES)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def is_for_reaching(variable: str) -> bool:
    return variable in FILE_VARIABLES or variable.lower() in _PROXY_VARIABLES

"""Tokens that a gateway takes by a key file, for tests that need callers and no issuer."""

import json
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from .gateway import table

_ISSUER, _AUDIENCE = "https://id.example", "https://mcp.example/mcp"


class Tokens:
    def __init__(self, folder):
        self._key, self._file = ec.generate_private_key(ec.SECP256R1()), folder / "jwks.json"
        public = jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        self._file.write_text(json.dumps({"keys": [public | {"kid": "k"}]}))

    def access(self, server):
        """The table that has `server` want the scope `use`."""
        return table(
            f"servers.{server}.access",
            issuer=_ISSUER,
            jwks_file=self._file,
            resource=_AUDIENCE,
            scopes=["use"],
            tool_scopes=[],
        )

    def of(self, subject, scope="use"):
        claims = {"iss": _ISSUER, "aud": _AUDIENCE, "sub": subject, "scope": scope, "exp": time.time() + 3600}
        return jwt.encode(claims, self._key, "ES256", {"kid": "k", "typ": "at+jwt"})

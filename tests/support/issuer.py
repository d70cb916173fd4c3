"""oidc-provider as a real issuer. Its signing keys are the test's own, so that flawed tokens can be made too."""

import json
import os
import socket
import subprocess
import time

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from .schemas import ECOSYSTEM, NODE_22


def new_key():
    return rsa.generate_private_key(65537, 2048)


class Issuer:
    def __init__(self, folder, token_s=600):
        self._folder, self._token_s = folder, token_s
        self.port, self.keys = 0, {"first": new_key()}
        self.start()

    def start(self):
        """It signs with the first of `keys`."""
        keys = [
            jwt.algorithms.RSAAlgorithm.to_jwk(key, as_dict=True) | {"kid": name} for name, key in self.keys.items()
        ]
        (self._folder / "keys.json").write_text(
            json.dumps({"keys": [{name: each[name] for name in each.keys() - {"key_ops"}} for each in keys]})
        )
        with socket.create_server(("127.0.0.1", self.port)) as sock, (self._folder / "issuer.log").open("a") as log:
            self.port = sock.getsockname()[1]
            command = [NODE_22, ECOSYSTEM / "issuer.mjs", self._folder / "keys.json", str(sock.fileno())]
            environment = os.environ | {"TOKEN_S": str(self._token_s)}
            self._process = subprocess.Popen(command, pass_fds=[sock.fileno()], stdout=log, stderr=log, env=environment)
        self.url = f"http://127.0.0.1:{self.port}"
        httpx2.get(f"{self.url}/.well-known/openid-configuration", timeout=60, trust_env=False).raise_for_status()

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def asked(self, path):
        return (self._folder / "issuer.log").read_text().count(f"asked {path}\n")

    def token(self, resource, scope, client="a@acme"):
        return self._post("token", client, grant_type="client_credentials", scope=scope, resource=resource).json()[
            "access_token"
        ]

    def revoke(self, token, client="a@acme"):
        self._post("token/revocation", client, token=token)

    def forged(self, token, *, key=None, header=None, **claims):
        """A real token with some of it changed, or taken out where that is None."""
        merged = jwt.decode(token, options={"verify_signature": False}) | {"jti": str(time.time())} | claims
        header = jwt.get_unverified_header(token) | (header or {})
        kept = {name: each for name, each in merged.items() if each is not None}
        return jwt.encode(kept, key or next(iter(self.keys.values())), "RS256", header)

    def _post(self, path, client, **form):
        return httpx2.post(f"{self.url}/{path}", data=form, auth=(client, "secret"), trust_env=False).raise_for_status()

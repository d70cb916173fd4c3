"""Runs examples/gateway.toml against a real issuer and a server that records what it ran, and prints who got what."""

import base64
import hmac
import json
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .gateway import HttpHost
from .host import SCRIPTED, result_line, write_pages
from .issuer import Issuer, new_key
from .schemas import COUNTED, ROOT, bomb, obj, structured, tool
from .service import Service

UPDATE = obj(["id"], id={"type": "integer"}, org={})
GOOD = {"id": 1, "org": "acme"}


class Row(NamedTuple):
    why: str
    token: str | None
    arguments: dict
    verdict: str
    # The error that the challenge names, "" for a challenge with none, or None for no challenge.
    challenge: str | None = None


@contextmanager
def example_gateway(folder, issuer, more="", access="", **options):
    write_pages(folder, [tool("update", UPDATE, COUNTED), tool("find"), bomb()])
    settings = (ROOT / "examples/gateway.toml").read_text().replace('public_url = "https://mcp.example"', "")
    settings = settings.replace('"https://id.example"', f'"{issuer.url}"\n{access}')
    command = f"command = {json.dumps([*SCRIPTED, str(folder)])}"
    settings = settings.replace('url = "https://crm.internal/mcp"', command) + more
    with Service(settings, ["--listen", "127.0.0.1:0"], **options) as ward:
        ward.url, ward.settings = f"http://127.0.0.1:{ward.events('ready')[0]['listen_port']}/crm/mcp", settings
        yield ward


def _unsigned(token, algorithm, sign):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    header = encoded(json.dumps({"alg": algorithm, "typ": "at+jwt", "kid": "first"}).encode())
    signed = f"{header}.{token.split('.')[1]}"
    return f"{signed}.{encoded(sign(signed.encode()))}"


def rows(issuer, url):
    token = issuer.token(url, "write")
    public = issuer.keys["first"].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    flawed = {
        "an expired token": issuer.forged(token, exp=int(time.time()) - 1),
        "a token that is not valid yet": issuer.forged(token, nbf=int(time.time()) + 999),
        "a token that never expires": issuer.forged(token, exp=None),
        "another audience": issuer.token("https://other.example/mcp", "write"),
        "another issuer": issuer.forged(token, iss="https://other.example"),
        "a bad signature": issuer.forged(token, key=new_key()),
        "alg: none": _unsigned(token, "none", lambda _: b""),
        "HS256 with the public key": _unsigned(token, "HS256", lambda data: hmac.digest(public, data, "sha256")),
        "an ID token": issuer.forged(token, header={"typ": "JWT"}, scope=None),
        "a token bound to a key": issuer.forged(token, cnf={"jkt": "x"}),
        "not a token": "x",
    }
    return [
        Row("a permitted call", token, GOOD, "valid"),
        Row("a scope that implies it", issuer.token(url, "admin"), GOOD, "valid"),
        Row("one of the caller's tenants", issuer.forged(token, org=[7, "acme"]), GOOD, "valid"),
        Row("a missing field", token, {"org": "acme"}, "invalid"),
        Row("a forbidden extra field", token, GOOD | {"role": "admin"}, "invalid"),
        Row("no token", None, GOOD, "unauthenticated", ""),
        *(Row(why, each, GOOD, "unauthenticated", "invalid_token") for why, each in flawed.items()),
        Row("a lesser scope, and bad arguments", issuer.token(url, "read"), {}, "forbidden", "insufficient_scope"),
        Row(
            "a scope that is only a prefix",
            issuer.forged(token, scope="writ write-all"),
            GOOD,
            "forbidden",
            "insufficient_scope",
        ),
        Row("another tenant", issuer.token(url, "write", "c@globex"), GOOD, "forbidden"),
        Row("an omitted tenant", token, {"id": 1}, "forbidden"),
        Row("a token with no tenant", issuer.forged(token, org=None), {"id": 1, "org": None}, "forbidden"),
        Row("the tenant in two letter cases", token, GOOD | {"ORG": "globex"}, "forbidden"),
        Row("the tenant in an array", token, GOOD | {"org": ["acme"]}, "forbidden"),
        Row("a string for a number", issuer.forged(token, org=7), GOOD | {"org": "7"}, "forbidden"),
        Row("true for 1", issuer.forged(token, org=1), GOOD | {"org": True}, "forbidden"),
    ]


def calls_run(folder):
    return (folder / "record").read_text().count('"tools/call"') if (folder / "record").exists() else 0


def _show(why, reply, folder, before):
    answer = reply.last()
    said = (
        answer["error"]["message"]
        if "error" in answer
        else "".join(each["text"] for each in answer["result"]["content"])
    )
    print(f"{why:36} {reply.status:4}  {'yes' if calls_run(folder) > before else 'no':4} {' '.join(said.split())[:72]}")


def main():
    with (
        tempfile.TemporaryDirectory() as name,
        Issuer(folder := Path(name)) as issuer,
        example_gateway(folder, issuer) as ward,
    ):
        print(f"{'CALL':36} HTTP  RAN  ANSWER")
        for row in (table := rows(issuer, ward.url)):
            host, before = HttpHost(ward.url, stateless=True, token=row.token), calls_run(folder)
            _show(row.why, host.post("tools/call", name="update", arguments=row.arguments), folder, before)
        host, before = HttpHost(ward.url, token=table[0].token).greet(), calls_run(folder)
        broken = host.post("tools/call", [result_line(structured({}))], name="update", arguments=GOOD)
        _show("a result that breaks its schema", broken, folder, before)
        host.token, before = issuer.token(ward.url, "write", "b@acme"), calls_run(folder)
        _show("another user's session", host.post("tools/call", name="update", arguments=GOOD), folder, before)


if __name__ == "__main__":
    main()

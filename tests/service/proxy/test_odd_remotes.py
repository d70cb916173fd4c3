"""Private authorities, issuers that answer as Keycloak does, and settings that name the home folder."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.documents import Documents
from tests.support.gateway import GREETING, Gateway, HttpHost, http_server, table
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, Host, write_pages
from tests.support.schemas import COUNTED, tool
from tests.support.service import eventually
from tests.support.tokens import Tokens

# What Python does by itself from 3.13.
STRICT = """
import ssl

def strict(*words, usual=ssl.create_default_context, **named):
    context = usual(*words, **named)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context

ssl.create_default_context = strict
"""
FETCH = """
import ssl, sys, urllib.request

urllib.request.urlopen(sys.argv[1], context=ssl.create_default_context(cafile=sys.argv[2]))
"""


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
@pytest.mark.programs
def test_a_private_authority_needs_no_key_usage_but_must_be_named(tmp_path):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    signed = "-CA ca -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for words in ("-subj /CN=ca -keyout ca.key -out ca", f"-subj /CN=far -keyout key -out cert {signed}"):
        subprocess.run(f"{new} {words}".split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "sitecustomize.py").write_text(STRICT)
    environment, authority = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(tmp_path)}, str(tmp_path / "ca")
    listen = {"cert_file": tmp_path / "cert", "key_file": tmp_path / "key"}
    with Gateway({"command": [*SCRIPTED, tmp_path], "confine": False}, first="workers = 1\n", listen=listen) as far:
        url = far.url.replace("http:", "https:")
        plain = [sys.executable, "-c", FETCH]
        control = subprocess.run([*plain, url, authority], env=environment, capture_output=True, text=True)
        assert "key usage" in control.stderr
        for variable, member in (("SSL_CERT_FILE", "result"), ("NODE_EXTRA_CA_CERTS", "result"), ("UNUSED", "error")):
            with Host(tmp_path, "--url", url, env=environment | {variable: authority}) as host:
                assert member in host.ask("initialize", **GREETING), variable
        with Gateway({"url": url, "ca_file": authority}, first="workers = 1\n", env=environment) as near:
            assert "result" in HttpHost(near.url).post("initialize", **GREETING).last()


def test_our_own_bad_secret_raises_the_issuers_alert_and_an_audience_replaces_the_resource(tmp_path):
    write_pages(tmp_path, [tool()])
    tokens = Tokens(tmp_path)
    with Documents() as site, http_server([*SCRIPTED_HTTP, tmp_path]) as url:
        site.at["/.well-known/openid-configuration"] = {"issuer": site.url, "token_endpoint": f"{site.url}/token"}
        site.at["/token"] = (401, {"error": "unauthorized_client"})
        login = {"grant": "token_exchange", "issuer": site.url, "client_id": "gateway", "client_secret_env": "S"}
        more = tokens.access("s") + table("servers.s.login", **login, audience="crm")
        with Gateway({"url": url}, more, first="workers = 1\n", env=os.environ | {"S": "secret"}) as ward:
            host = HttpHost(ward.url, stateless=True, token=tokens.of("ann"))
            refused = host.post("tools/list")
            assert (refused.status, "error" in refused.last()) == (503, True)
            eventually(lambda: ward.ask("GET", "/readyz").status == 200)
            assert ward.metric("issuer_reachable") == 0, "a probe that needs no secret must not end the alert"
            assert "unauthorized_client" in eventually(lambda: ward.events("issuer_unreachable"))[0]["message"]

            site.at["/token"] = {"access_token": "new"}
            assert host.listed() == ["t"]
            assert ward.metric("issuer_reachable") == 1
    forms = [form for path, form, _ in site.asked if path == "/token"]
    assert {(each["audience"], each.get("resource")) for each in forms} == {("crm", None)}


def test_a_schema_dir_may_be_under_the_home_folder(proxy, tmp_path):
    (schemas := tmp_path / "home/schemas").mkdir(parents=True)
    (schemas / "plain.json").write_text(json.dumps(COUNTED))
    settings = '[servers.s]\nschema_dir = "~/schemas"'
    host = proxy("--name", "s", settings=settings, env=os.environ | {"HOME": str(schemas.parent)})
    assert host.listed() == ["plain"]
    assert [host.call("plain", {"n": n})["result"].get("isError", False) for n in (1, "x")] == [False, True]

"""Logins at oidc-provider, for a server whose metadata is written by hand."""

import asyncio
import re
import ssl
import subprocess

import httpx2
import jwt
import msgspec
import pytest

from schemaward.api.errors import NotRunError
from schemaward.config.kinds import SettingsError
from schemaward.config.network import Connection, Login
from schemaward.config.web_proxies import proxy_for
from schemaward.telemetry.log import Log
from schemaward.upstream.endpoint import Endpoint, Rejection
from schemaward.upstream.login import LoginFlow
from schemaward.upstream.login_files import LoginFiles
from schemaward.upstream.trust import trust_for
from tests.support.browser import visit

pytestmark = pytest.mark.anyio
METADATA, PATH = "/.well-known/oauth-protected-resource", "/api/v1/mcp"
MACHINE = {"grant": "client_credentials", "client_id": "a@acme", "client_secret_env": "S", "scopes": ["read"]}


@pytest.fixture
def flow(site, issuer, tmp_path):
    site.at[PATH] = 401, {}
    site.at[METADATA] = {
        "resource": site.url + PATH,
        "authorization_servers": [issuer.url],
        "scopes_supported": ["read"],
    }

    def make(name=None, user="alice", environment=None, **login):
        endpoint = Endpoint(
            site.url + PATH, {}, environment or {"S": "secret"}, str(tmp_path), name, login=Login(**login)
        )
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return LoginFlow(endpoint, trust, Log(None), lambda url: asyncio.to_thread(visit, url, user))

    return make


async def claims_of(flow, challenge=(401, "Bearer"), may_ask=True):
    """Of the token that a request ends up with, where the server turns away one without a token, or for its scope."""
    token = await flow.token()
    if not token or challenge[0] == 403:
        token = await flow.token_after(Rejection(*challenge), token, may_ask=may_ask, was_renewed=False)
    return jwt.decode(token, options={"verify_signature": False})


def stand_in_for(issuer, site, /, without="", **changes):
    """Has the server name an issuer of its own, whose endpoints are the real one's."""
    real = httpx2.get(f"{issuer.url}/.well-known/openid-configuration", trust_env=False).json()
    changed = real | {"issuer": site.url, "authorization_response_iss_parameter_supported": False} | changes
    site.at["/.well-known/openid-configuration"] = {key: each for key, each in changed.items() if key != without}
    site.at[METADATA]["authorization_servers"] = [site.url]


@pytest.mark.parametrize("is_unattended", [False, True])
@pytest.mark.parametrize("parent", ["", "/api", "/api/v1/"])
async def test_the_resource_may_be_a_parent_path_or_the_origin(flow, site, issuer, parent, is_unattended):
    site.at[METADATA]["resource"] = site.url + parent
    login = MACHINE | {"issuer": issuer.url} if is_unattended else {}
    assert (await claims_of(flow(**login)))["aud"] == site.url + parent


@pytest.mark.parametrize("other", ["{}/ap", "{}/api/v2", "{}/api/v1/mcp/x", "{}/api?x", "https://other.example/api"])
async def test_another_resource_needs_the_setting(flow, site, issuer, other):
    site.at[METADATA]["resource"] = other = other.format(site.url)
    with pytest.raises(NotRunError, match=re.escape("set resource in [servers.crm.login]")):
        await claims_of(flow("crm"))
    assert (await claims_of(flow("crm", **MACHINE, issuer=issuer.url, resource=other)))["aud"] == other


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ({"without": "code_challenge_methods_supported"}, "set assume_pkce = true in [servers.crm.login]"),
        ({"without": "registration_endpoint"}, "set client_id, issuer and perhaps redirect_uri in [servers.crm.login]"),
        ({"issuer": "https://other.example"}, "set issuer to that in [servers.crm.login]"),
    ],
)
async def test_the_error_names_the_setting_that_cures_it(flow, site, issuer, fault, cure):
    stand_in_for(issuer, site, **fault)
    with pytest.raises(NotRunError, match=re.escape(cure)) as raised:
        await claims_of(flow("crm"))
    assert not re.search(r"ServerSettings|\w[=(]", str(raised.value))


async def test_those_settings_do_cure_it(flow, site, issuer):
    stand_in_for(issuer, site)
    site.at["/.well-known/openid-configuration"]["issuer"] = issuer.url
    assert (await claims_of(flow("a", issuer=issuer.url)))["sub"] == "alice"
    stand_in_for(issuer, site, "code_challenge_methods_supported")
    # The stand-in cannot redirect under its own name, so getting as far as that is the cure.
    with pytest.raises(NotRunError, match="The callback's iss is not"):
        await claims_of(flow("b", issuer=site.url, assume_pkce=True))


@pytest.mark.parametrize("login", [{"resource": "https://a.example/#x"}, {"client_metadata_url": "http://a.example"}])
async def test_a_wrong_setting_is_named_as_the_file_has_it(flow, login):
    with pytest.raises(NotRunError, match=f"settings are wrong: {next(iter(login))} must"):
        flow(**login)


async def test_each_name_has_its_own_login_and_one_without_a_name_serves_the_rest(flow, site, tmp_path):
    files = LoginFiles(tmp_path, site.url + PATH)
    with pytest.raises(NotRunError, match="needs a login"):
        await claims_of(flow("work"), may_ask=False)
    assert (files.is_needed("work"), files.is_needed("home"), files.has_login("work")) == (True, False, False)
    for name, user in (("work", "ann"), ("home", "bob"), (None, "cy")):
        assert (await claims_of(flow(name, user)))["sub"] == user
    names = ["work", "home", "x", "y"]
    assert [(await claims_of(flow(name), may_ask=False))["sub"] for name in names] == ["ann", "bob", "cy", "cy"]
    assert (files.sharing(names), files.is_needed("work")) == (["x", "y"], False)

    stepped_up = await claims_of(flow("x", "dee"), (403, 'Bearer error="insufficient_scope", scope="write"'))
    assert (stepped_up["sub"], set(stepped_up["scope"].split())) == ("dee", {"read", "write"})
    assert ((await claims_of(flow("y")))["sub"], files.sharing(names)) == ("cy", [])

    assert await flow("work").log_out() == ["work"]
    assert set(await flow().log_out()) == {None, "home", "x"}
    assert [(await flow(name).token(), files.has_login(name)) for name in names] == [(None, False)] * 4


async def test_a_new_name_is_held_to_the_issuer_that_the_url_had(flow, site, issuer):
    await claims_of(flow("work"))
    stand_in_for(issuer, site)
    with pytest.raises(NotRunError, match="issuer has changed"):
        await claims_of(flow("home"))


async def test_a_login_uses_its_endpoints_environment_and_not_the_processs(flow, site, issuer, monkeypatch):
    for variable in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", site.url)
    monkeypatch.setenv("S", "the wrong secret")
    assert await claims_of(flow(**MACHINE, issuer=issuer.url))
    assert not [path for path, *_ in site.asked if path.startswith("http")]
    with pytest.raises(NotRunError):
        await claims_of(flow(environment={"HTTP_PROXY": site.url}))
    assert site.asked[-1][0].startswith("http://")


def test_an_endpoint_takes_only_the_variables_that_it_needs_and_can_be_sent(monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": "/h", "S": "secret", "OTHER": "x", "https_proxy": "p:1"})
    endpoint = Endpoint.of(Connection("https://a.example/key", login=Login(**MACHINE)), "crm")
    assert (endpoint.environment, repr(endpoint)) == (
        {"S": "secret", "https_proxy": "p:1"},
        "<Endpoint https://a.example>",
    )
    assert msgspec.json.decode(msgspec.json.encode(endpoint), type=Endpoint) == endpoint


@pytest.mark.parametrize(
    ("host", "direct_for", "proxied_for"),
    [
        (
            "a.example",
            ["*", "x, A.example", ".example", "*.example", "a.example:443", "https://a.example"],
            ["", "ple"],
        ),
        ("a.example:8443", ["a.example", "example:8443"], ["a.example:443", "b.a.example", "http://a.example", "[x"]),
        ("10.1.2.3", ["10.0.0.0/8", "10.1.2.3", "10.1.2.3:443"], ["10.1.2.4", "11.0.0.0/8", "::1"]),
        ("[::1]", ["::1", "[::1]", "::/64"], ["127.0.0.1"]),
    ],
)
def test_no_proxy(host, direct_for, proxied_for):
    chosen = [
        proxy_for(f"https://{host}/", {"ALL_PROXY": "p:1", "no_proxy": each}) for each in direct_for + proxied_for
    ]
    assert chosen == [None] * len(direct_for) + ["http://p:1"] * len(proxied_for)


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"])
def test_a_hosts_own_authority_is_trusted_beside_the_usual_ones_and_for_its_endpoint_alone(tmp_path, variable):
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=private -keyout key -out ca"
    subprocess.run(making.split(), cwd=tmp_path, check=True, capture_output=True)

    def authorities(**environment):
        return trust_for(Endpoint("https://a.example", {}, environment, "")).cert_store_stats()["x509_ca"]

    usual = authorities()
    assert [authorities(**{variable: str(tmp_path / each)}) for each in ("ca", "missing")] == [usual + 1, usual]
    assert (authorities(), authorities(SSL_CERT_FILE=str(tmp_path / "ca"))) == (usual, 1)


def test_a_bad_proxy_is_not_quoted():
    with pytest.raises(SettingsError, match=r"^HTTPS_PROXY[^@]*$"):
        proxy_for("https://a.example", {"HTTPS_PROXY": "ftp://user:password@p"})

"""What other issuers say, and oidc-provider cannot be made to: each answer here is written by hand."""

import time

import jwt
import pytest

from schemaward.access.denials import DeniedError
from schemaward.access.guard import Guard
from schemaward.access.on_behalf import OnBehalf
from schemaward.api.callers import Caller
from schemaward.config.settings import settings_from
from schemaward.telemetry.log import Log
from tests.support.gateway import Gateway, table
from tests.support.issuer import new_key
from tests.support.service import eventually

pytestmark = pytest.mark.anyio
RESOURCE = "https://crm.example/mcp"
ENTRA = {"token_type": "jwt", "scope_claim": ["scp", "roles"], "scope_prefix": "api://crm/", "tool_scopes": ["read"]}


@pytest.fixture(scope="module")
def key():
    return new_key()


@pytest.fixture
async def guard(site, key, monkeypatch):
    monkeypatch.setenv("S", "secret")
    issuer, made = f"{site.url}/tenant", []
    endpoints = {"jwks_uri": f"{site.url}/keys", "introspection_endpoint": f"{site.url}/introspect"}
    site.at["/tenant/.well-known/openid-configuration"] = {"issuer": site.url, **endpoints}
    site.at["/.well-known/openid-configuration/tenant"] = {"issuer": issuer, **endpoints}
    site.at["/keys"] = {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)]}

    def make(**access):
        settings = settings_from({"servers": {"s": {"access": {"issuer": issuer, "resource": RESOURCE, **access}}}})
        made.append(Guard("s", settings.connections()["s"].access, settings, Log(None)))
        return made[-1]

    yield make
    for each in made:
        await each.tokens.issuer.client.close()


@pytest.fixture
def introspected(guard, site):
    asking = guard(introspection={"client_id": "gateway", "client_secret_env": "S", "cache_s": 0})

    def caller_with(**claims):
        site.at["/introspect"] = {"active": True, "aud": RESOURCE, "client_id": "app", **claims}
        return asking.caller_of("opaque")

    return caller_with


async def test_without_sub_each_user_and_the_client_itself_are_callers_of_their_own(introspected):
    answers = [{"username": "ann"}, {"username": "bob"}, {"user_name": "cy"}, {"username": "app"}, {}, {"sub": "ann"}]
    callers = [await introspected(**each) for each in answers]
    assert [each.subject for each in callers] == ["ann", "bob", "cy", "app", "app", "ann"]
    assert [each.claims.get("sub") for each in callers] == [None, None, None, None, "app", "ann"]
    assert len({each.key for each in callers}) == len(answers)
    assert (await introspected(username="ann", client_id="another app")).key == callers[0].key


@pytest.mark.parametrize(
    "marks",
    [{"token_use": "refresh_token"}, {"token_use": "id"}, {"typ": "Refresh"}, {"token_type": "refresh_token"}],
)
async def test_only_an_access_token_passes(introspected, marks):
    assert await introspected(sub="a", token_use="access_token", typ="Bearer", token_type="Bearer")
    with pytest.raises(DeniedError, match="no access token"):
        await introspected(sub="a", **{"token_type": "Bearer"} | marks)


async def test_entra_has_scopes_for_users_and_roles_for_applications(guard, site, key):
    entra = guard(**ENTRA, scopes_supported=["read", "api://crm/write", "offline_access"])
    common = {"iss": f"{site.url}/tenant", "aud": RESOURCE, "sub": "a", "exp": time.time() + 600, "uti": "u1"}

    def caller_with(**claims):
        return entra.caller_of(jwt.encode(common | claims, key, "RS256"))

    user = await caller_with(scp="mail", roles=["read"], azp="app")
    assert (user.scopes, user.token_id) == ({"mail"}, "u1")
    assert (await caller_with(scp="", roles=["read"], azp="app")).scopes.isdisjoint(["read"])
    assert entra.denial_for_tool(await caller_with(roles=["read"], azp="app"), None) is None
    assert 'scope="api://crm/read"' in entra.denial_for_tool(user, None).challenge(None)
    assert list(entra.metadata()["scopes_supported"]) == ["api://crm/read", "api://crm/write", "offline_access"]
    with pytest.raises(DeniedError, match="no access token"):
        await caller_with(roles=["read"], nonce="an ID token")


@pytest.fixture
async def exchanging(site, monkeypatch, request):
    """Its parameter, if it has one, is more keys for `login`."""
    monkeypatch.setenv("S", "secret")
    site.at["/.well-known/openid-configuration"] = {
        "issuer": site.url,
        "token_endpoint": f"{site.url}/token",
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    }
    login = {"grant": "token_exchange", "issuer": site.url, "client_id": "gateway", "client_secret_env": "S"}
    table = {"url": RESOURCE, "login": login | getattr(request, "param", {}), "access": {"issuer": site.url}}
    made = OnBehalf("s", settings_from({"servers": {"s": table}}).connections()["s"], Log(None))
    yield lambda token, lasts_s=600: made.headers_for(Caller("k", "a", None, set(), {}, time.time() + lasts_s), token)
    await made.exchange.client.close()


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ({"access_token": "presented"}, "forbidden"),
        ({"access_token": "a\r\nX-User: root"}, "forbidden"),
        ({"access_token": "saml", "token_type": "N_A"}, "forbidden"),
        ((400, {"error": "presented is bad", "error_description": "presented"}), "forbidden"),
        ((401, {"error": "invalid_client"}), "busy"),
        ((400, {"error": "unsupported_grant_type"}), "busy"),
        ((500, {}), "busy"),
        ((307, {}), "busy"),
    ],
)
async def test_an_exchange_that_gives_no_new_bearer_token_is_a_refusal(exchanging, site, answer, verdict):
    site.at["/token"] = answer
    with pytest.raises(DeniedError) as raised:
        await exchanging("presented")
    assert (raised.value.verdict, "presented" in str(raised.value)) == (verdict, False)


@pytest.mark.parametrize(("expires_in", "lasts_s", "asked"), [("600", 600, 1), (0, 600, 2), (600, 0, 2)])
async def test_an_exchanged_token_is_kept_until_either_token_ends(exchanging, site, expires_in, lasts_s, asked):
    site.at["/token"] = {"access_token": "new", "token_type": "bearer", "expires_in": expires_in}
    assert [await exchanging("presented", lasts_s) for _ in "12"] == [{"authorization": "Bearer new"}] * 2
    forms = [form for path, form, _ in site.asked if path == "/token"]
    assert [(each["resource"], each["client_secret"]) for each in forms] == [(RESOURCE, "secret")] * asked


@pytest.mark.parametrize("exchanging", [{"resource": "https://api.example"}], indirect=True)
async def test_a_configured_resource_is_asked_for_in_place_of_the_url(exchanging, site):
    site.at["/token"] = {"access_token": "new"}
    await exchanging("presented")
    assert [form["resource"] for path, form, _ in site.asked if path == "/token"] == ["https://api.example"]


def test_a_gateway_is_ready_once_each_issuer_has_answered_with_no_token_sent(site):
    login = {"grant": "token_exchange", "issuer": f"{site.url}/other"}
    more = table("servers.s.access", issuer=site.url) + table("servers.s.login", **login)
    site.at["/.well-known/openid-configuration"] = {"issuer": site.url, "jwks_uri": f"{site.url}/keys"}
    site.at["/keys"] = {"keys": []}
    with Gateway({"url": f"{site.url}/mcp"}, more) as ward:

        def reasons():
            return ward.ask("GET", "/readyz")["reasons"]

        eventually(lambda: reasons() and ward.metric("issuer_reachable") == 0 and "/keys" in str(site.asked))
        assert reasons() == ["issuer_not_reached"]
        site.at["/other/.well-known/openid-configuration"] = login | {"token_endpoint": f"{site.url}/token"}
        eventually(lambda: not reasons())
        assert ward.metric("issuer_reachable") == 1

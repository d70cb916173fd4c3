"""A server that is down shows in the metrics, although no host gets as far as a call."""

from tests.support.gateway import GREETING, Gateway, HttpHost, http_server, table
from tests.support.host import SCRIPTED_HTTP, write_pages
from tests.support.schemas import tool
from tests.support.service import eventually


def test_hosts_that_cannot_connect_or_list_are_counted(tmp_path):
    write_pages(tmp_path, [tool()])
    with http_server([*SCRIPTED_HTTP, tmp_path]) as url:
        with http_server([*SCRIPTED_HTTP, tmp_path]) as stopped:
            pass
        more = table("servers.down", url=stopped) + table("servers.gone", command=["false"])
        with Gateway({"url": url}, more) as ward:

            def counts(server):
                return [ward.metric("server_setups_total", server=server, outcome=each) for each in ("ok", "failed")]

            for server in ("s", "down", "gone"):
                address = ward.url.replace("/s/", f"/{server}/")
                HttpHost(address).ask("initialize", **GREETING)
                HttpHost(address, stateless=True).ask("tools/list")
            eventually(lambda: [counts(each) for each in ("s", "down", "gone")] == [[2, 0], [0, 2], [0, 2]])

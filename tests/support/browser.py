"""Stands in for a person with a browser: it follows redirects on loopback, and submits the forms that it meets.

Each visit adds a line to $HOME/visits.
"""

import re
import sys
from pathlib import Path

import httpx2

BROWSER = f"{sys.executable} {__file__} %s"


def visit(url, login="alice", stop_at=None):
    """The URL that it ended on. One that starts with `stop_at` is not fetched."""
    with httpx2.Client(trust_env=False) as client:
        request = client.build_request("GET", url)
        for _ in range(20):
            assert request.url.host in ("127.0.0.1", "localhost")
            if stop_at and str(request.url).startswith(stop_at):
                break
            page = client.send(request)
            if page.next_request:
                request = page.next_request
            elif action := re.search(r'<form[^>]* action="([^"]+)"', page.text):
                hidden = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text))
                request = client.build_request(
                    "POST", page.url.join(action[1]), data=hidden | {"login": login, "password": "x"}
                )
            else:
                break
    return str(request.url)


if __name__ == "__main__":
    with (Path.home() / "visits").open("a") as visits:
        print(sys.argv[1], file=visits)
    visit(sys.argv[1])

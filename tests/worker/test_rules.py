"""Whatever passes `under` or `hosts`, other readers take to be allowed too."""

import json
import os
import shutil
import subprocess
from random import Random
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemaward_worker.jobs.rules import is_on_hosts, is_under

_STEPS = st.sampled_from(
    ["srv", "pub", "pub2", "priv", "..", ".", "", " ..", ".. ", "%2e%2e", "a\\..", "...", "\0", "~"]
)


@settings(max_examples=3000)
@given(st.sampled_from(["", "/", "//", "/srv/", "/srv/pub", "/srv/pub/", "/srv/./pub/"]), st.lists(_STEPS, max_size=4))
def test_a_path_that_passes_is_under_its_folder(start, steps):
    path = start + "/".join(steps)
    for reading in (
        (path, path.strip(), unquote(path), path.replace("\\", "/")) if is_under(path, ["/srv/pub/"]) else ()
    ):
        assert os.path.commonpath([os.path.normpath(reading), "/srv/pub"]) == "/srv/pub"


@pytest.mark.parametrize("path", ["/srv/pub", "/srv/pub/", "/srv//pub/./a..b", "/srv/pub/100%", "/srv/pub/.../é"])
def test_an_ordinary_path_passes(path):
    assert is_under(path, ["/srv/pub/"]) and is_under(path, ["/"])


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_url_that_passes_has_its_host_for_python_and_for_node():
    random, hosts = Random(0), ["*.example.org", "127.0.0.1:8080", "[::1]"]
    starts = [
        "http://",
        "https://",
        "HTTP://",
        "http:/",
        "http:///",
        "http:\\\\",
        " http://",
        "ftp://",
        "http\u017f://",
    ]
    names = [
        "a.example.org",
        "A.Example.org",
        "example.org",
        "evil.test",
        "127.0.0.1",
        "127.1",
        "[::1]",
        "xn--a.example.org",
    ]
    marks = ["", "", "/", "/", "@", "\\", ":", ":8080", ":99999", "#", "?", ".", "%2e", "\t", "\u3002", " ", "\u212a"]
    urls = {
        random.choice(starts)
        + "".join(random.choice(names) + random.choice(marks) for _ in range(random.randint(1, 3)))
        for _ in range(60_000)
    }
    passed = sorted(each for each in urls if is_on_hosts(each, hosts))
    script = "console.log(JSON.stringify(JSON.parse(fs.readFileSync(0)).map((each) => new URL(each).host)))"
    by_node = json.loads(subprocess.check_output(["node", "-e", script], input=json.dumps(passed), text=True))
    assert len(passed) > 500
    for url, host in zip(passed, by_node, strict=True):
        for read in (urlsplit(url), urlsplit(f"//{host}")):
            assert read.hostname.endswith(".example.org") or read.hostname == "::1" or read.netloc == hosts[1], url

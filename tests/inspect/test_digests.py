import hashlib
import json
import re

from schemaward_inspect.canonical import canonical, digest
from tests.support.schemas import ROOT

VECTORS = re.findall(
    r"(?m)^sent +(.*)\ncanonical +(.*)\ndigest +(.*)$", (ROOT / "docs/reference/digests.md").read_text()
)


def test_the_documented_vectors_hold():
    assert len(VECTORS) >= 4
    for sent, form, expected in VECTORS:
        assert canonical(json.loads(sent)).decode() == form
        assert digest(json.loads(sent)) == expected == "sha256:" + hashlib.sha256(form.encode()).hexdigest()


def test_the_service_gives_the_documented_digests(ward, server):
    listing = '{"tools":[' + ",".join(sent for sent, _, _ in VECTORS) + "]}"
    report = ward.ask("PUT", f"/v1/servers/{server}/tools", listing.encode())
    assert [each["digest"] for each in report["tools"]] == [expected for _, _, expected in VECTORS]

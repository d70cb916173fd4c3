import json
import re
import shutil
import socket
import subprocess
import urllib.error
import urllib.request
from urllib.parse import quote

import pytest
import yaml

from tests.support.schemas import FUSE, ROOT, bomb, ladder, obj, tool
from tests.support.service import eventually

needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="prometheus is not installed")
METRICS = ["--metrics", "127.0.0.1:0"]
DEPLOY = ROOT / "deploy"


def fetch(port, target, method="GET"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(f"http://127.0.0.1:{port}{target}", method=method)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except urllib.error.URLError:
        return None, ""


def test_the_metrics_listener_can_decide_nothing(start):
    ward = start(flags=METRICS)
    ward.put("s", tool())
    assert [fetch(ward.metrics_port, target)[0] for target in ("/metrics", "/healthz")] == [200, 200]
    others = [("/v1/servers", "GET"), ("/v1/servers/s", "DELETE"), ("/v1/validate", "POST"), ("/openapi.json", "GET")]
    assert {fetch(ward.metrics_port, *each)[0] for each in others} == {404}


def test_series_are_there_from_the_start_and_labels_stay_bounded(start):
    ward = start()
    at_start = {(each.name, *each.labels.values()) for each in ward.samples()}
    reference = tool("SECRET2", obj() | {"unevaluatedProperties": False})
    ward.put("s:SECRET", tool("SECRET"), reference, bomb("SECRET3"), tool("SECRET4", ladder(18)))
    for name, arguments in (("SECRET", {}), ("SECRET2", {"a": 1}), ("SECRET3", FUSE), ("SECRET5", {})):
        ward.arguments("s:SECRET", name, arguments)
    ward.arguments("SECRET", "t", {})
    added = {(each.name, *each.labels.values()) for each in ward.samples()} - at_start
    assert {series[1:] for series in added} == {("s",)}
    assert [ward.metric("validations_total", tier=tier) for tier in ("fast", "native")] == [1, 1]
    assert [ward.metric("findings_total", code=code) for code in ("too_costly", "timeout")] == [1, 1]
    assert ward.metric("decisions_total", route="arguments") == 5
    assert ward.metric("worker_deaths_total", cause="timeout") == ward.metric("quarantines_total", code="timeout") == 1
    assert ward.metric("server_refusals_total") == 3
    manual = (ROOT / "docs/reference/metrics.md").read_text()
    names = re.findall(r"# TYPE schemaward_(?!process_)(\w+)", ward.ask("GET", "/metrics").text)
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_reduced_confinement_is_visible(start):
    ward = start('sandbox = "process"')
    assert "seccomp" not in ward.ask("GET", "/healthz")["protections"]
    assert ward.metric("protection", protection="seccomp") == 0
    assert ward.events("reduced_confinement")


@pytest.mark.programs
@needs_prometheus
def test_promtool_accepts_the_metrics_the_rules_and_the_configuration(ward):
    ward.put("promtool", tool())
    subprocess.run(["promtool", "check", "metrics"], input=ward.ask("GET", "/metrics").text, text=True, check=True)
    subprocess.run(["promtool", "check", "config", DEPLOY / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", DEPLOY / "alerts.test.yml"], check=True)


@pytest.mark.programs
@needs_prometheus
def test_prometheus_scrapes_a_quarantine_and_can_draw_every_panel(start, tmp_path):
    ward = start('[servers.idle]\ncommand = ["false"]\nanonymous = true', [*METRICS, "--listen", "127.0.0.1:0"])
    config = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{ward.metrics_port}"]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(DEPLOY / "alerts.yml", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def query(expression):
        status, text = fetch(port, f"/api/v1/query?query={quote(expression)}")
        return json.loads(text)["data"]["result"] if status == 200 else []

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(["prometheus", *flags], cwd=tmp_path, stderr=subprocess.DEVNULL) as prometheus:
        try:
            ward.put("crm", bomb())
            eventually(lambda: query('schemaward_quarantined_tools{server="crm"} == 0'), 60)
            ward.arguments("crm", "bomb", FUSE)
            assert eventually(lambda: query("schemaward_quarantines_total > 0"))[0]["metric"]["code"] == "timeout"
            (alert,) = eventually(lambda: query('ALERTS{alertname="SchemawardToolQuarantined",alertstate="firing"}'))
            assert alert["metric"]["server"] == "crm"
            panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
            expressions = [target["expr"] for panel in panels for target in panel["targets"]]
            assert [each for each in expressions if not query(each.replace("$__rate_interval", "1m"))] == []
        finally:
            prometheus.terminate()

"""Parses the command line."""

import argparse
import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from importlib import import_module
from os.path import abspath
from pathlib import Path

from ..api.names import LABEL_RULE, is_label

_SOCKET_HELP = "the service's socket (default: $SCHEMAWARD_SOCKET, else a private folder of yours)"


def parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    server_command = None
    if words[:1] in (["check"], ["proxy"]) and "--" in words:
        words, server_command = words[: words.index("--")], words[words.index("--") + 1 :]
    options, extra = parser.parse_known_args(words)
    options.server_command = server_command
    has_url = bool(getattr(options, "url", None) is not None or getattr(options, "url_env", None))
    if options.command in ("check", "proxy") and server_command is None and not getattr(options, "files", None):
        has_url |= bool(options.config and options.name)  # that table's
    if not server_command and (server_command is not None or (options.command == "proxy" and not has_url)):
        parser.error("give the server's command after --, its --url, or a --config and --name whose table has a url")
    if extra:
        parser.parse_args(words)
    if options.command == "check" and bool(options.files) + bool(server_command) + has_url != 1:
        hint = f"; --{options.form} names no file, and prints to standard output" if options.form else ""
        sources = "files, - for standard input, --url, --config with --name, or -- and a server's command"
        parser.error(f"check takes {sources}{hint}")
    if (
        options.command == "check"
        and options.baseline
        and (len(options.files) > 1 or options.files == [options.baseline] == ["-"])
    ):
        parser.error("--baseline is compared with one other listing")
    if server_command and has_url:
        parser.error("give --url or a command, not both")
    if options.command in ("login", "logout") and not has_url and not options.name:
        parser.error("give --url, or the --name of a server in the settings")
    if (
        options.command in ("check", "proxy")
        and not has_url
        and (options.header_env or options.bearer_env or options.ca_file)
    ):
        parser.error("--header-env, --bearer-env and --ca-file go with --url")
    if getattr(options, "shared", False) and options.socket:
        parser.error("give --socket or --shared, not both")
    if options.command == "serve" and options.shared and (options.config or options.workers or options.budget_ms):
        parser.error("the shared service takes its settings from schemaward/settings.toml in your configuration folder")
    if options.command == "serve" and options.detach and not options.shared:
        parser.error("--detach goes with --shared")
    if options.command == "proxy":
        if not options.confine and (options.allow or options.allow_read or options.keep_env or options.no_network):
            parser.error("--allow, --allow-read, --keep-env and --no-network go with --confine")
        if options.confine and not server_command:
            parser.error("--confine is for a local server, whose command follows --")
    if options.command == "protect":
        if options.undo and (options.approval or options.confine is not None):
            parser.error("--approval, --confine and --no-confine do not go with --undo")
        if options.name and not options.approval:
            parser.error("--name goes with --approval")
        if options.all and options.files:
            parser.error("give --all or files, not both")
    return options


def fault_in(words: list[str]) -> str | None:
    """Why this command line would be refused."""
    with redirect_stderr(said := io.StringIO()), redirect_stdout(said):
        try:
            parse(words)
        except SystemExit:
            return said.getvalue().rpartition("error: ")[2].strip()
    return None


@cache
def _parser() -> argparse.ArgumentParser:
    about = "Vets untrusted MCP tool schemas, and validates values against them in confined workers."
    parser = argparse.ArgumentParser("schemaward", description=about, allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, usage: str | None = None) -> Callable[..., object]:
        usage = usage and f"schemaward {name} {usage}"
        return commands.add_parser(name, help=about, description=about, usage=usage, allow_abbrev=False).add_argument

    serve = command("serve", "run the service")
    serve("--socket", metavar="PATH", help=_SOCKET_HELP)
    serve("--admin-socket", metavar="PATH", type=_path, help="also serve reviews and approvals there, to you alone")
    serve("--metrics", metavar="HOST:PORT", type=_address, help="also serve /metrics, /healthz and /readyz on TCP")
    serve("--listen", metavar="HOST:PORT", type=_address, help="also serve MCP to hosts, for the settings' servers")
    serve("--workers", metavar="N", type=_up_to(256), help="worker processes (default: the cores, from 4 to 16)")
    serve("--budget-ms", metavar="N", type=_up_to(3_600_000), help="CPU time for one small call (default: 250)")

    serve("--shared", action="store_true", help="be your own service, which `proxy --shared` otherwise starts")
    serve("--detach", action="store_true", help="with --shared: start it unless it runs, print its socket and exit")

    usage = "[--json | --pins | --junit] [--strict] [--ignore CODE]... [--portable] [--name SERVER] [--config FILE] "
    usage += "[--baseline FILE] [FILE... | - | --url URL | -- SERVER-COMMAND...]"
    check = command("check", "report which tools would be refused, and why", usage)
    check("files", nargs="*", metavar="FILE", help="a tools/list result, or - for standard input")
    check("--json", dest="form", action="store_const", const="json", help="print one JSON report a line")
    check("--pins", dest="form", action="store_const", const="pins", help="print settings that pin these definitions")
    check("--junit", dest="form", action="store_const", const="junit", help="print JUnit XML, a case for each tool")
    check("--strict", action="store_true", help="also exit with 1 on a warning, advice or a pinned tool that has gone")
    check("--baseline", metavar="FILE", help="an earlier listing; also say which changes break its callers")
    check("--portable", action="store_true", help="also advise on what some frameworks or model providers refuse")
    check("--ignore", metavar="CODE", action="append", default=[], help="take a warning or advice out of --strict")
    check("--name", metavar="SERVER", type=_label, help="whose policy applies (default: from the file or command)")

    usage = "[--name SERVER] [--socket PATH | --shared] [--config FILE] [--url URL | [--confine] -- SERVER-COMMAND...]"
    proxy = command("proxy", "stand in for an MCP server, to a host that speaks stdio", usage)
    proxy("--name", metavar="SERVER", type=_label, help="whose policy applies (default: from the command)")
    proxy("--socket", metavar="PATH", help="use the service there, and start no workers")
    proxy("--shared", action="store_true", help="use your own service, and start it if none runs")
    proxy("--confine", action="store_true", help="give the server a private home, and only the paths that it names")
    proxy("--allow", metavar="PATH", action="append", default=[], help="it may read and write this too")
    proxy("--allow-read", metavar="PATH", action="append", default=[], help="it may read this too")
    proxy("--keep-env", metavar="NAME", action="append", default=[], help="it gets this variable too")
    proxy("--no-network", action="store_true", help="it gets no network")
    proxy("--home", metavar="DIR", type=abspath, help="your $HOME, where the server is given another")
    for kind in ("config", "state"):
        proxy(
            f"--{kind}-home", metavar="DIR", type=abspath, help=f"$XDG_{kind.upper()}_HOME, which hosts do not pass on"
        )

    protect = command("protect", "put every server of a host's configuration behind the proxy")
    protect("files", nargs="*", metavar="HOST-CONFIG", type=_path, help="without one, show those that are found")
    protect("--all", action="store_true", help="every file that is found")
    protect(
        "--confine", action=argparse.BooleanOptionalAction, help="confine local servers (default: ask, at a terminal)"
    )
    protect("--dry-run", action="store_true", help="show the changes, and make none")
    protect("--undo", action="store_true", help="restore the entries")
    modes = ("off", "watch", "freeze", "first_use", "required")
    protect("--approval", choices=modes, help="what a new or changed tool needs, on all shared servers")
    protect("--name", metavar="SERVER", type=_label, help="with --approval: on this one alone")
    allow = command("allow", "give a confined server one more file or folder, in its entry")
    allow("--read", action="store_true", help="only to read")
    allow("server", metavar="SERVER", type=_label)
    allow("path", metavar="PATH", type=_path)
    doctor = command("doctor", "say what needs attention in the protected hosts, and the next step")
    doctor("files", nargs="*", metavar="HOST-CONFIG", type=_path, help="without one, all that are found")
    doctor("--json", action="store_true", help="print one JSON object")

    review = command("review", "show the tools that were added, changed or removed since they were approved")
    review("server", nargs="?", metavar="SERVER", type=_labels)
    review("--all", action="store_true", help="also show what is approved, in full, and what was rejected")
    review("--json", action="store_true", help="print one JSON object, which does not count as a review")
    review("--history", action="store_true", help="show who approved or released what, and when")
    approve = command("approve", "approve what `review` showed")
    reject = command("reject", "clear what `review` showed, and leave it unapproved")
    for add in (approve, reject):
        add("--seen", metavar="ID", help="the review with this id (default: this account's last on this machine)")
        add("server", metavar="SERVER", type=_labels, help="or several, with commas between them")
        add("tools", nargs="*", default=[], metavar="TOOL", help="only these; also prompt:NAME and skill:URI")
    forget = command("forget", "forget all of a server but its history, so that it gets a new first use")
    forget("server", metavar="SERVER", type=_labels)
    export = command("export", "print the store's approvals, history and quarantines as JSON")
    load = command("import", "read what `export` printed into an empty store")
    load("file", metavar="FILE", help="or - for standard input")
    for add in (review, approve, reject, forget, export, load):
        add(
            "--config",
            metavar="FILE",
            type=_path,
            help="the settings that name the store (default: the shared service's)",
        )

    usage = "[--config FILE] [--url URL] [--name SERVER]"
    login = command("login", "log in to a remote server", usage)
    logout = command("logout", "forget the login to a remote server, and which issuer it had", usage)
    for add in (login, logout):
        add("--name", metavar="SERVER", type=_label, help="the server in the settings, or whose login this is")

    for add in (check, proxy, login, logout):
        add("--url", help="a remote server, which speaks Streamable HTTP")
        add("--url-env", metavar="VAR", help="the same from an environment variable, for a URL that holds a secret")
        add("--header-env", metavar="HEADER=VAR", type=_pair, action="append", default=[], help="send this header too")
        add("--skip-empty-headers", action="store_true", help="leave out a header whose variable is unset or empty")
        add("--bearer-env", metavar="VAR", help="send the token in this variable as Authorization: Bearer")
        add("--ca-file", metavar="FILE", help="trust this certificate authority for it")
        add("--allow-http", action="store_true", help="allow plain http beyond loopback")

    for add in (serve, check, proxy, login, logout):
        add("--config", metavar="FILE", type=_path, help="a TOML settings file")

    status = command("status", "show a running service's health and servers")
    status("--json", action="store_true", help="print one JSON object")
    release = command("release", "lift a tool's quarantine and its server's back-off")
    release("server", metavar="SERVER", type=_label)
    release("tool", metavar="TOOL")
    for add in (status, release):
        add("--socket", metavar="PATH", help="the service's socket (default: that of `serve`, else the shared one)")
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("schemaward", import_module("importlib.metadata").version("schemaward"))
        parser.exit()


def _path(text: str) -> Path:
    return Path(text).absolute()


def _label(text: str) -> str:
    if not is_label(text):
        raise argparse.ArgumentTypeError(LABEL_RULE)
    return text


def _labels(text: str) -> str:
    return ",".join(map(_label, text.split(",")))


def _pair(text: str) -> tuple[str, str]:
    header, _, variable = text.partition("=")
    if not header or not variable.isidentifier():
        raise argparse.ArgumentTypeError("expected a header's name, =, and the name of an environment variable")
    return header, variable


def _up_to(most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not 1 <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"expected a number from 1 to {most}")
        return int(text)

    return number


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError("expected HOST:PORT, like 127.0.0.1:9464")
    return host.strip("[]"), int(port)

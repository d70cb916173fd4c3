"""The hosts, each as one record: where it keeps its servers, how it spells them, and what it does with them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

Where = tuple[str, ...]


class Host(NamedTuple):
    """A file's name may have a `*`, and begin with a folder from `places.py`. One that does not is in a project.
    A name that is only a folder's, such as `{opencode_file}`, is a file that a variable names."""

    name: str
    files: tuple[str, ...] = ()
    # Where a file has its tables of servers. `*` is any key.
    tables: tuple[Where, ...] = (
        ("mcpServers",),
        ("servers",),
        ("mcp", "servers"),
        ("settings", "mcp", "servers"),
        ("projects", "*", "mcpServers"),
    )
    url_keys: tuple[str, ...] = ("url",)
    headers_key: str = "headers"
    env_key: str = "env"
    # Whether `command` is a list that holds the arguments too.
    has_one_list: bool = False
    stdio_type: str = "stdio"
    # The types with which it speaks Streamable HTTP, the usual one first. None is an entry without a type.
    http_types: tuple[str | None, ...] = ("http", "streamable-http", "streamableHttp", "streamable_http", None)
    # Keys that rule the proxy out when they are set, each with the reason.
    obstacles: Mapping[Where, str] = {}
    # What an entry with neither a command nor a URL is.
    bare_entry: str = "it has neither a command nor a url"
    # What the host has when it reaches a remote server itself, and would not give the proxy: by name, and in `env`.
    passed_variables: tuple[str, ...] = ()
    copied_variables: Mapping[str, str] = {}
    # Variables that it expands in `env`, and blanks in a URL or a header.
    withheld_variables: re.Pattern[str] | None = None
    # Text in a URL or a header that it would expand otherwise in `env`.
    unmovable_text: re.Pattern[str] | None = None
    # Files with lists that allow and deny servers by their URL or command.
    rule_files: tuple[str, ...] = ()
    # Files of plugins, which start servers that `protect` does not edit.
    plugin_files: tuple[str, ...] = ()
    # Whether the entries of one name in all its `files` are merged key by key, the later over the earlier.
    merges: bool = False
    # The setting for how long its first turn waits for servers.
    grace_key: str | None = None


_PROXIES = tuple(name for kind in ("HTTPS", "HTTP", "ALL", "NO") for name in (f"{kind}_PROXY", f"{kind.lower()}_proxy"))
_DESKTOP = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
# Claude Code does not publish its list. These families cover every name that it was seen to blank.
_CLAUDE_WITHHOLDS = re.compile(
    r"""(?ix) (INPUT_)? (
        (ANTHROPIC|CLAUDE|OTEL|ACTIONS|AGENT_PROXY|SELF_HOSTED_RUNNER|MCP_XAA|GIT_CONFIG|CLOUDSDK|VAULT|CONSUL|NOMAD)_.*
      | AWS_(SECRET|SESSION|SECURITY|BEARER|CONTAINER|WEB_IDENTITY).*
      | AZURE_(CLIENT|FEDERATED|PASSWORD|USERNAME).* | GOOGLE_(APPLICATION|CREDENTIALS|GHA|OAUTH).*
      | (NPM|PYPI|TWINE|UV|PIP|POETRY|FLIT|HATCH|MATURIN|ANACONDA|BINSTAR|CARGO|GEM_HOST|BUNDLE|COMPOSER|CONAN)_.*
      | (NUGET|VSS_NUGET|CODEARTIFACT|FASTLANE|MATCH_GIT)_.* | (SLACK|DISCORD|TEAMS|MS_TEAMS)_WEBHOOK.*
      | (NODE_AUTH|SONAR|DEFAULT_WORKFLOW|OVERRIDE_GITHUB)_TOKEN | (MCP_CLIENT|MSI)_SECRET | (HTTPS?|ALL)_PROXY
      | GOPROXY | GOAUTH | IDENTITY_HEADER | SSH_SIGNING_KEY | ALL_INPUTS
    )"""
)
_VS_CODE = Host(
    "VS Code",
    (
        *(
            f"{folder}/User/{name}"
            for folder in ("{apps}/Code", "{apps}/Code - Insiders", "{home}/.vscode-server/data")
            for name in ("mcp.json", "profiles/*/mcp.json")
        ),
        ".vscode/mcp.json",
    ),
    obstacles={
        ("sandboxEnabled",): "the host's sandbox would keep the proxy from the service's socket",
        ("dev", "debug"): "the host's debugger must start the server's own command",
    },
)
CODEX = Host(
    "Codex",
    ("/etc/codex/config.toml", "{codex}/config.toml", "{codex}/*.config.toml", ".codex/config.toml"),
    tables=(("mcp_servers",),),
    headers_key="http_headers",
    obstacles={("environment_id",): "the host may run it on another machine"},
    passed_variables=(*_PROXIES, "SSL_CERT_FILE", "SSL_CERT_DIR", *_DESKTOP),
    rule_files=("/etc/codex/requirements.toml",),
    plugin_files=("{codex}/plugins/cache/*/*/*/.mcp.json",),
    merges=True,
    grace_key="mcp_optional_startup_grace_ms",
)
OPENCODE = Host(
    "opencode",
    (
        *(f"{{config}}/opencode/{name}" for name in ("config.json", "opencode.json", "opencode.jsonc")),
        "{opencode_file}",
        *(
            f"{folder}opencode.{suffix}"
            for folder in ("", ".opencode/", "{home}/.opencode/", "{opencode}/", "/etc/opencode/")
            for suffix in ("json", "jsonc")
        ),
    ),
    tables=(("mcp",), ("mcp", "servers")),
    env_key="environment",
    has_one_list=True,
    stdio_type="local",
    http_types=("remote",),
    merges=True,
)
ZED = Host(
    "Zed",
    ("{config}/zed/settings.json", ".zed/settings.json"),
    tables=(("context_servers",),),
    obstacles={("remote",): "the host may run it on another machine"},
    bare_entry="an extension starts it; give it a command of its own",
)
HOSTS = (
    Host("Claude Desktop", ("{apps}/Claude/claude_desktop_config.json",)),
    Host(
        "Claude Code",
        ("{claude_home}/.claude.json", ".mcp.json", "{claude_managed}/managed-mcp.json"),
        plugin_files=("{claude}/plugins/installed_plugins.json",),
        http_types=("http", "streamable-http"),
        withheld_variables=_CLAUDE_WITHHOLDS,
        unmovable_text=re.compile(r"\$\{[^}]*\$\{[^}]*\}+"),
        rule_files=(
            "{claude_managed}/managed-settings.json",
            "{claude_managed}/managed-settings.d/*.json",
            "{claude}/remote-settings.json",
            "{claude}/settings.json",
            ".claude/settings.json",
            ".claude/settings.local.json",
        ),
    ),
    Host("Cursor", ("{home}/.cursor/mcp.json", ".cursor/mcp.json")),
    _VS_CODE,
    CODEX,
    Host(
        "Gemini CLI",
        ("{gemini_home}/.gemini/settings.json", ".gemini/settings.json", "{gemini_system}", "{gemini_defaults}"),
        plugin_files=("{gemini_home}/.gemini/extensions/*/gemini-extension.json",),
        tables=(("mcpServers",),),
        url_keys=("url", "httpUrl"),
        bare_entry="an extension starts it; give it a command of its own",
        # It hides variables with CERT or AUTH in their name, or a password in their value.
        copied_variables={name: f"${{{name}:-}}" for name in ("NODE_EXTRA_CA_CERTS", *_PROXIES[:4])}
        | {"XAUTHORITY": "${XAUTHORITY:-$HOME/.Xauthority}"},
        unmovable_text=re.compile(r"[?&]\$\w+="),
    ),
    Host(
        "Copilot CLI",
        ("{copilot}/mcp-config.json", ".github/mcp.json"),
        plugin_files=("{copilot}/installed-plugins/*/*/.mcp.json",),
    ),
    OPENCODE,
    ZED,
    Host(
        "Windsurf",
        (
            "{home}/.codeium/windsurf/mcp_config.json",
            "{home}/.codeium/mcp_config.json",
            "{config}/devin/mcp_config.json",
        ),
        url_keys=("url", "serverUrl"),
    ),
)
# Copilot CLI also reads a project's file that has nothing around its servers.
BARE = Host("Copilot CLI", (".mcp.json", ".github/mcp.json"), tables=((),))
# A file in no known place may be for any of them.
UNKNOWN = Host(
    "the host",
    url_keys=("url", "httpUrl", "serverUrl"),
    obstacles=_VS_CODE.obstacles,
    withheld_variables=_CLAUDE_WITHHOLDS,
)

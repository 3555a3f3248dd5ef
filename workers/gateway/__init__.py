"""Lets a command in a sandbox with no network call a model, on the worker's key and the job's budget.

client -> a loopback port in the sandbox (forward.pl) -> a unix socket (server.py) -> the service (relay.py)
"""

import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from farm.errors import FarmError
from farm.model.providers import ANTHROPIC, KEY_VARIABLES, OPENAI
from workers.context import Context
from workers.sandboxes.base import CommandResult, Mount
from workers.workspace.workspace import Workspace

OWN_CLAUDE_KEYS = {*KEY_VARIABLES, "CLAUDE_CODE_OAUTH_TOKEN"}
OWN_CREDENTIALS = {*OWN_CLAUDE_KEYS, "OPENAI_API_KEY"}
NO_FORWARDER = "The model gateway needs perl or python3 in the sandbox. Add one of them to the image."


def run(
    context: Context,
    ws: Workspace,
    command: str,
    *,
    timeout: float,
    env: Mapping[str, str] = {},
    stdin: bytes = b"",
    mounts: Sequence[Mount] = (),
    network: bool | None = None,
    wanted: bool | None = True,
) -> tuple[CommandResult, float]:
    """`ws.run` with the gateway, and the dollars that it has counted against the cap.

    With `wanted=None` it is there for each API for which the worker has a key and the job brings none of its own.
    Where the service or the budget failed the command, that is raised, so that it is never held against a candidate.
    """

    def start(command: str, socket: Path | None = None, **more: str) -> CommandResult:
        return ws.run(
            command, timeout=timeout, env={**env, **more}, stdin=stdin, mounts=mounts, network=network, socket=socket
        )

    own, urls = set(context.spec.sandbox.env), {}
    if wanted or (wanted is None and ANTHROPIC.is_configured and not OWN_CLAUDE_KEYS & own):
        urls[ANTHROPIC] = "$FARM_GATEWAY"
    if (wanted or (wanted is None and OPENAI.is_configured)) and "OPENAI_API_KEY" not in own:
        urls[OPENAI] = "$FARM_GATEWAY/v1"
    if not urls:
        return start(command), 0
    # Imported late, as most jobs need no gateway.
    from workers.gateway.relay import Relay
    from workers.gateway.server import serving

    relay = Relay(context, network=context.spec.sandbox.network if network is None else network)
    with serving(relay) as (socket, token):
        exports = " ".join(f"{provider.url_variable}={url}" for provider, url in urls.items())
        keys = {provider.variables[0]: token for provider in urls}
        done = start(_forwarded(command, exports, socket, required=bool(wanted)), socket, **keys)
    if done.exit == 127 and done.stderr.startswith(NO_FORWARDER):
        raise FarmError(NO_FORWARDER)
    relay.raise_service_error(done, timeout)
    ws.usage = {**ws.usage, **relay.tokens}
    return done, relay.cost_usd


def _forwarded(command: str, exports: str, socket: Path, *, required: bool) -> str:
    arguments = shlex.join([str(socket), f"export {exports}; {command}"])
    without = f"echo '{NO_FORWARDER}' >&2; exit 127" if required else f"exec sh -c {shlex.quote(command)}"
    return (
        f"command -v perl >/dev/null && exec perl -e {_script('forward.pl')} {arguments}\n"
        f"command -v python3 >/dev/null && exec python3 -IS -c {_script('forward.py')} {arguments}\n"
        f"{without}"
    )


@cache
def _script(name: str) -> str:
    return shlex.quote(files(__name__).joinpath(name).read_text())

"""`jev-prune gateway`."""

import argparse
import errno

from jev_prune import settings
from jev_prune.cli.terminal import note
from jev_prune.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--upstream",
        required=True,
        metavar="URL",
        help="the provider's base URL, as the client has it now",
    )
    parser.add_argument(
        "--port", type=int, default=8377, help="on 127.0.0.1; 0 picks a free one (default: 8377)"
    )
    parser.add_argument(
        "--window",
        type=int,
        metavar="TOKENS",
        help="the context size to keep to (default: each model's own)",
    )
    parser.add_argument(
        "--no-shell-recall",
        action="store_true",
        help="the client's shell tool cannot run jev-prune, as in a container",
    )
    parser.add_argument(
        "--certificate",
        metavar="FILE",
        help="serve HTTPS with the certificate and key in this PEM file, as boto3 requires",
    )


def run(args: argparse.Namespace) -> int:
    import asyncio
    import shutil

    from jev_prune.gateway.engine import Engine
    from jev_prune.gateway.server import Gateway, tls_context
    from jev_prune.gateway.upstream import LOOPBACK, Upstream, base_url
    from jev_prune.hosts.codex.rules import Codex

    base = base_url(args.upstream)
    if not 0 <= args.port <= 65535:
        raise InputError("--port must be from 0 to 65535")
    if args.window is not None and args.window < 1000:
        raise InputError("--window must be at least 1000 tokens")
    if base.host in LOOPBACK and base.port == args.port:
        raise InputError("the upstream is the gateway's own address")
    settings.load()
    tls = tls_context(args.certificate) if args.certificate else None
    shell_recall = not args.no_shell_recall and shutil.which("jev-prune") is not None
    engine = Engine(lambda line: note(f"jev-prune: {line}"), args.window or 0, shell_recall)

    def ready(port: int) -> None:
        scheme = "https" if tls else "http"
        print(f"{scheme}://127.0.0.1:{port}{base.raw_path.rstrip('/')}", flush=True)
        note(f"Give the client that base URL. Requests go on to {base}; Ctrl-C stops.")

    async def serve() -> None:
        gateway = Gateway(Upstream(base), Codex(engine).decide, engine.tell)
        gateway.stop_on_signals()
        await gateway.serve(args.port, ready, tls=tls)

    try:
        asyncio.run(serve())
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise InputError(f"port {args.port} is in use; choose another with --port") from None
    return 0

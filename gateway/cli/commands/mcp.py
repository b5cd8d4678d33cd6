"""Serve the MCP tools on standard input and output. It needs no running server.

With a credential in AGENT_MAIL_TOKEN it acts only as that account, or only within that project.

examples:
  claude mcp add agent-mail -- agent-mail mcp
  codex mcp add agent-mail -- agent-mail mcp
"""

from argparse import ArgumentParser, Namespace

from gateway.home import Home


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_run, owner_only=False)


def _run(_: Namespace) -> None:
    import asyncio

    from gateway.mcp import stdio

    asyncio.run(stdio.serve(Home()))

"""Stands in for the `claude` or the `codex` program, as STANDS_IN_FOR says. No model is called.

It takes only the flags that their documentation lists, and answers each message through the MCP server that it is
given. If the file `fail-with` in its folder has lines, it fails with the first of them instead, and uses that up.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import tomllib
import uuid
from pathlib import Path


def claude():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-p", action="store_true", required=True)
    parser.add_argument("--output-format", choices=["json"], required=True)
    parser.add_argument("--allowedTools", nargs="+", required=True)
    parser.add_argument("--mcp-config", nargs="+", required=True)
    parser.add_argument("--resume")
    parser.add_argument("--model")
    args = parser.parse_args()
    ((name, server),) = json.loads(Path(args.mcp_config[0]).read_text())["mcpServers"].items()
    assert server["type"] == "http" and f"mcp__{name}" in args.allowedTools
    conversation, error = work(args.resume, server["url"], server["headers"])
    say(type="result", subtype="success", is_error=bool(error), result=error or "Answered.", session_id=conversation)
    return bool(error)


def codex():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("verb", choices=["exec"])
    parser.add_argument("--json", action="store_true", required=True)
    parser.add_argument("--sandbox", choices=["read-only", "workspace-write"], action="append")
    parser.add_argument("--skip-git-repo-check", action="store_true")
    parser.add_argument("--model")
    parser.add_argument("-c", action="append")
    *words, prompt = sys.argv[1:]
    resumes = words[-2] == "resume"
    args = parser.parse_args(words[:-2] if resumes else words)
    assert prompt == "-" and len(args.sandbox) == 1
    (server,) = tomllib.loads("\n".join(args.c))["mcp_servers"].values()
    assert server["default_tools_approval_mode"] == "approve"
    headers = {"Authorization": f"Bearer {os.environ[server['bearer_token_env_var']]}"}
    conversation, error = work(words[-1] if resumes else None, server["url"], headers)
    say(type="thread.started", thread_id=conversation)
    say(type="error", message="Reconnecting... 1/5 (429 Too Many Requests)")
    if error:
        say(type="turn.failed", error={"message": error})
    else:
        say(type="item.completed", item={"id": "item_0", "type": "agent_message", "text": "Answered."})
        say(type="turn.completed", usage={})
    return bool(error)


def work(resumed, url, headers):
    prompt, conversation = sys.stdin.read(), resumed or str(uuid.uuid4())
    with open("calls", "a") as calls:
        print(json.dumps({"argv": sys.argv[1:], "prompt": prompt, "resumed": resumed, "id": conversation}), file=calls)
    script = Path("fail-with")
    if script.exists() and (errors := script.read_text().splitlines()):
        script.write_text("\n".join(errors[1:]))
        return conversation, errors[0]
    asyncio.run(answer(prompt, url, headers))
    return conversation, ""


async def answer(prompt, url, headers):
    import httpx2  # These take a second, which a run that fails need not pay.
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):

        async def call(tool, **arguments):
            assert tool in prompt
            done = await client.call_tool(tool, arguments)
            assert not done.is_error, done.content
            return done.structured_content

        for message_id in re.findall(r"message_id (\S+)", prompt):
            message = await call("get_message", message_id=message_id)
            await call("reply_message", message_id=message_id, body_md=f"I read: {message['body_md']}")
            await call("acknowledge_message", message_id=message_id)


def say(**line):
    print(json.dumps(line))


if __name__ == "__main__":
    sys.exit({"claude": claude, "codex": codex}[os.environ["STANDS_IN_FOR"]]())

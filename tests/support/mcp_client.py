"""The MCP SDK's own client, connected to a Site over HTTP or stdio."""

import json
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.served import TIMEOUT


@asynccontextmanager
async def over_http(site, key, mode="auto"):
    headers = {"Authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=TIMEOUT, trust_env=False) as http,
        Client(streamable_http_client(site.url + "/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


def over_stdio(site, key=None, cwd=None):
    env = site.env | ({"AGENT_MAIL_TOKEN": key} if key else {})
    command, *args = site.command
    return Client(StdioServerParameters(command=command, args=[*args, "mcp"], env=env, cwd=cwd))


def result_of(done):
    assert not done.is_error, done.content[0].text
    content = done.structured_content
    return content["result"] if list(content) == ["result"] else content


class Tools:
    """For tests that are not async: `tools.whois(…)` gives the result, and `tools.error("whois", …)` the refusal."""

    def __init__(self, portal, client, fixed=None):
        self.portal, self.client, self._fixed = portal, client, fixed or {}

    def within(self, project_key):
        return Tools(self.portal, self.client, {"project_key": str(project_key)})

    def start(self, tool, /, **arguments):
        """A future for the raw result."""
        fixed = {} if "human_key" in arguments else self._fixed
        return self.portal.start_task_soon(self.client.call_tool, tool, fixed | arguments)

    def __getattr__(self, tool):
        return lambda **arguments: result_of(self.start(tool, **arguments).result(TIMEOUT))

    def error(self, tool, /, **arguments):
        done = self.start(tool, **arguments).result(TIMEOUT)
        assert done.is_error, done
        return done.content[0].text

    def resource(self, uri):
        return json.loads(self.portal.call(self.client.read_resource, uri).contents[0].text)

    def register(self, *names):
        for name in names:
            self.register_agent(program="test", model="none", name=name)
        return self

    def send(self, sender, to, subject="Hello", body="Hi.", **more):
        return self.send_message(sender_name=sender, to=[to], subject=subject, body_md=body, **more)

    def refused(self, sender, to, **more):
        return self.error("send_message", sender_name=sender, to=[to], subject="Hello", body_md="Hi.", **more)


@contextmanager
def blocking(connection):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(connection) as client:
        yield Tools(portal, client)

"""AgentMail's own SDK, pointed at a test's server, with every reply checked: the SDK itself checks none."""

import base64
import inspect
import itertools
from contextlib import contextmanager

import httpx
import pytest
from agentmail import AgentMail, AgentMailEnvironment, AsyncAgentMail
from agentmail.core.api_error import ApiError
from pydantic import BaseModel

from tests.support.served import TIMEOUT

_serial = itertools.count(1)


def complete(value):
    """Each field that the SDK's model requires is there, at any depth, and each field has its type."""
    if isinstance(value, list):
        for one in value:
            complete(one)
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            assert not field.is_required() or getattr(value, name) is not None, f"{type(value).__name__}.{name}"
            complete(getattr(value, name))
        type(value).model_validate(value.model_dump(by_alias=True, exclude_none=True))
    return value


class Checked:
    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        return Checked(getattr(self._target, name))

    def __call__(self, *args, **options):
        result = self._target(*args, **options)
        if not inspect.iscoroutine(result):
            return complete(result)

        async def later():
            return complete(await result)

        return later()


class Api:
    """A server's API. Every SDK client comes from here: one without `environment` would call the hosted service."""

    def __init__(self, site, port=None):
        self.site = site
        self._port = port
        self.http = httpx.Client(timeout=TIMEOUT, trust_env=False)

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port or self.site.ports.http}"

    @property
    def owner(self):
        return self.client(self.site.password("owner"))

    def client(self, key, kind=AgentMail, http=None):
        environment = AgentMailEnvironment(http=self.url, websockets=self.url.replace("http", "ws"))
        return Checked(kind(api_key=key, environment=environment, httpx_client=http or self.http))

    def async_client(self, key, http):
        return self.client(key, AsyncAgentMail, http)

    def person(self, name=None):
        """A new agent's account, or the one of this name that is there already."""
        if name is None:
            self.site.add(name := f"agent{next(_serial)}")
        return Person(self, name)

    def request(self, method, path, key=None, headers=None, **options):
        headers = {"Authorization": f"Bearer {key or self.site.password('owner')}", **(headers or {})}
        return self.http.request(method, f"{self.url}/v0{path}", headers=headers, **options)


class Person:
    def __init__(self, api, name):
        self.api, self.name, self.id, self.key = api, name, f"{name}@localhost", api.site.password(name)

    @property
    def sdk(self):
        return self.api.client(self.key)

    def send(self, to, subject="Hello", text="Hi.", **fields):
        return self.sdk.inboxes.messages.send(self.id, to=getattr(to, "id", to), subject=subject, text=text, **fields)

    def get(self, sent):
        return self.sdk.inboxes.messages.get(self.id, sent.message_id)

    def subjects(self, **filters):
        return [item.subject for item in self.sdk.inboxes.messages.list(self.id, **filters).messages]

    def label(self, sent, **change):
        return self.sdk.inboxes.messages.update(self.id, sent.message_id, **change).labels


def file(name, data, **fields):
    return {"filename": name, "content": base64.b64encode(data).decode(), **fields}


def walk(fetch, name, **options):
    """Every page's items."""
    pages, token = [], None
    while True:
        page = fetch(page_token=token, **options)
        assert page.count == len(getattr(page, name))
        pages.append(getattr(page, name))
        if not (token := page.next_page_token):
            return pages


@contextmanager
def refused(status, code=None, saying=""):
    with pytest.raises(ApiError) as caught:
        yield
    body = caught.value.body
    body = body if isinstance(body, dict) else complete(body).model_dump()
    assert (caught.value.status_code, body["code"]) == (status, code or body["code"]), body
    assert body["name"]
    assert saying in body["message"]

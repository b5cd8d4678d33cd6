"""HTTP requests to one webhook's receiver."""

import asyncio
import ipaddress
import ssl
from collections.abc import Mapping
from functools import cache

import httpx

# An answer is read only so that its connection can be used again.
_MAX_ANSWER_BYTES = 64 * 1024


def client(url: str) -> httpx.AsyncClient:
    """It follows no redirect, sets no time limit, and never goes through a proxy to reach this machine."""
    return httpx.AsyncClient(
        verify=_certificates(url.lower().startswith("https:")), timeout=None, trust_env=not _is_loopback(url)
    )


def described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:300]


class Poster:
    def __init__(self, url: str, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self._client: httpx.AsyncClient | None = None

    async def post(self, body: bytes, headers: Mapping[str, str]) -> str:
        """Returns why it failed, or "". The limit is on the whole, so a receiver that drips cannot stretch it."""
        status = None
        try:
            self._client = self._client or client(self._url)
            async with (
                asyncio.timeout(self._timeout),
                self._client.stream("POST", self._url, content=body, headers=headers) as answer,
            ):
                status = answer.status_code
                async for _ in answer.aiter_raw():
                    if answer.num_bytes_downloaded > _MAX_ANSWER_BYTES:
                        break
        except Exception as error:  # A wrong proxy or host name raises more than httpx's own errors.
            if status is None:
                return f"no answer in {self._timeout:g} s" if isinstance(error, TimeoutError) else described(error)
        return "" if 200 <= status < 300 else f"the receiver answered {status}"

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


@cache
def _certificates(needed: bool) -> ssl.SSLContext:
    """Loading the roots takes 30 ms and 2 MB. The context without them trusts nobody."""
    return httpx.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _is_loopback(url: str) -> bool:
    try:
        host = httpx.URL(url).host
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except (ValueError, httpx.InvalidURL):
        return False

"""A provider's OAuth endpoints. The person at the browser always agrees, unless told to decline."""

import base64
import hashlib
import json
import re
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

CLIENT_ID = "client-1234"
CLIENT_SECRET = "client-secret-5678"


class OAuth:
    def __init__(self, provider):
        self.provider = provider
        self.access_tokens = {}  # With when each runs out.
        self.refresh_tokens = []
        self.requests = []
        self.declines = False
        # What the device flow's polls hear before the grant.
        self.device_errors = ["authorization_pending"]
        self._codes = {}

    def is_valid(self, token):
        return self.access_tokens.get(token, 0) > self.provider.now()

    def bearer(self, answer):
        """The token in an XOAUTH2 answer, if it is for this account."""
        found = re.fullmatch("user=(.*)\x01auth=Bearer (.*)\x01\x01", base64.b64decode(answer).decode())
        return found[2] if found and self.provider.owns(found[1]) else None

    def revoke(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    async def serve(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        url = urlsplit(head.split()[1])
        length = re.search(r"(?i)content-length: (\d+)", head)
        form = dict(parse_qsl((await reader.readexactly(int(length[1]))).decode() if length else url.query))
        self.requests.append(form)
        endpoint = url.path.rpartition("/")[2]
        if fault := self.provider.fault_for("oauth", endpoint):
            status, extra, body = fault, "", "<html>Trouble</html>"
        elif endpoint in ("auth", "authorize"):
            status, extra, body = "302 Found", f"Location: {self._authorize(form)}\r\n", ""
        else:
            reply = self._device_code(form) if endpoint == "devicecode" else self._token(form)
            status, extra, body = "400 Bad Request" if "error" in reply else "200 OK", "", json.dumps(reply)
        writer.write(f"HTTP/1.1 {status}\r\n{extra}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    def _authorize(self, query):
        answer = {"code": secrets.token_urlsafe()}
        if self.declines:
            answer = {"error": "access_denied"}
        elif query["scope"] != self.provider.scope or query.get("code_challenge_method") != "S256":
            answer = {"error": "invalid_request"}
        self._codes[answer.get("code")] = query
        return f"{query['redirect_uri']}?{urlencode({**answer, 'state': query['state']})}"

    def _device_code(self, form):
        if form["scope"] != self.provider.scope or not self.provider.device_flow:
            return {"error": "invalid_scope"}
        link = "https://microsoft.com/devicelogin"
        return {
            "device_code": "dc",
            "user_code": "ABCD1234",
            "verification_uri": link,
            "expires_in": 900,
            "interval": 0,
        }

    def _token(self, form):
        if form["client_id"] != CLIENT_ID or form.get("client_secret") != self.provider.client_secret:
            return {"error": "invalid_client"}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] not in self.refresh_tokens:
                return {"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
            return self.grant(self.provider.rotates_refresh_tokens)
        if form["grant_type"] == "authorization_code":
            asked = self._codes.pop(form["code"], {})
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            if (asked.get("code_challenge"), asked.get("redirect_uri")) != (digest.rstrip("="), form["redirect_uri"]):
                return {"error": "invalid_grant"}
            return self.grant(asked.get("access_type") == "offline" or "offline_access" in asked["scope"])
        if form["grant_type"] != "urn:ietf:params:oauth:grant-type:device_code" or form["device_code"] != "dc":
            return {"error": "bad_verification_code"}
        return {"error": self.device_errors.pop(0)} if self.device_errors else self.grant(True)

    def grant(self, with_refresh_token):
        grant = {"access_token": secrets.token_urlsafe(3000), "expires_in": 3599, "token_type": "Bearer"}
        self.access_tokens[grant["access_token"]] = self.provider.now() + 3599
        if with_refresh_token:
            grant["refresh_token"] = secrets.token_urlsafe(600)
            self.refresh_tokens.append(grant["refresh_token"])
        return grant

"""A provider's submission server."""

import base64
import re


class SmtpSession:
    def __init__(self, provider, reader, writer, tls):
        self.provider, self.reader, self.writer, self.tls = provider, reader, writer, tls
        self.signed_in = False
        self.recipients = None

    async def run(self):
        await self.send(self.provider.fault_for("smtp", "CONNECT") or self.provider.smtp_greeting)
        while line := (await self.reader.readline()).decode().rstrip("\r\n"):
            verb, _, arguments = line.partition(" ")
            verb = verb.upper()
            reply = self.provider.fault_for("smtp", line)
            if not reply and verb in ("MAIL", "RCPT", "DATA") and not self.signed_in:
                reply = "530 5.7.0 Authentication Required"
            reply = reply or (await getattr(self, verb)(arguments) if hasattr(self, verb) else "502 5.5.1 Unrecognized")
            if reply == "drop":
                return
            await self.send(reply)
            if reply.startswith(("221", "421")):
                return
            if verb == "STARTTLS":
                await self.writer.start_tls(self.provider.tls)
                self.tls = True

    async def send(self, reply):
        self.writer.write(reply.encode() + b"\r\n")
        await self.writer.drain()

    async def ask(self, challenge):
        await self.send(f"334 {challenge}")
        return (await self.reader.readline()).strip()

    async def EHLO(self, _):
        upgrade = not self.tls and self.provider.offers_starttls
        offers = ["STARTTLS" if upgrade and offer.startswith("AUTH") else offer for offer in self.provider.smtp_offers]
        return "".join(f"250-{line}\r\n" for line in ["at your service", *offers[:-1]]) + f"250 {offers[-1]}"

    async def STARTTLS(self, _):
        return "220 2.0.0 Ready to start TLS"

    async def QUIT(self, _):
        return "221 2.0.0 closing connection"

    async def RSET(self, _):
        self.recipients = None
        return "250 2.1.5 Flushed"

    async def AUTH(self, arguments):
        mechanism, _, answer = arguments.partition(" ")
        if not self.tls:
            return "530 5.7.0 Must issue a STARTTLS command first"
        if mechanism == "XOAUTH2":
            refusal = self.provider.smtp_token_refusal(self.provider.oauth.bearer(answer))
            if refusal and self.provider.xoauth2_challenge and await self.ask(self.provider.xoauth2_challenge):
                return "501 5.5.2 Cannot Decode response"
        elif mechanism == "PLAIN":
            refusal = self.provider.smtp_password_refusal(*base64.b64decode(answer).decode().split("\0")[1:])
        else:
            answers = answer or await self.ask("VXNlcm5hbWU6"), await self.ask("UGFzc3dvcmQ6")
            refusal = self.provider.smtp_password_refusal(*(base64.b64decode(one).decode() for one in answers))
        self.signed_in = not refusal
        return refusal or self.provider.smtp_welcome

    async def MAIL(self, _):
        if self.recipients is not None:
            return "503 5.5.1 Sender already specified"
        self.recipients = []
        return "250 2.1.0 OK"

    async def RCPT(self, arguments):
        if len(self.recipients) >= self.provider.max_recipients:
            return "452 4.5.3 Your message has too many recipients"
        self.recipients.append(re.search("<(.*)>", arguments)[1])
        return "250 2.1.5 OK"

    async def DATA(self, _):
        if not self.recipients:
            return "503 5.5.1 RCPT first"
        if refusal := self.provider.data_refusal():
            return refusal
        await self.send("354 Go ahead")
        raw = re.sub(rb"(?m)^\.", b"", (await self.reader.readuntil(b"\r\n.\r\n"))[:-3])
        recipients, self.recipients = self.recipients, None
        fault = self.provider.fault_for("smtp", "END")
        if fault == "keep and drop":
            self.provider.take(raw, recipients)
            return "drop"
        return fault or self.provider.take(raw, recipients)

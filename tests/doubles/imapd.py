"""A provider's IMAP server. It also has the commands that change a mailbox, so that tests can see none was used."""

import asyncio
import base64
import datetime
import re
import shlex


class Refusal(Exception):
    pass


class ImapSession:
    def __init__(self, provider, reader, writer, tls):
        self.provider, self.reader, self.writer, self.tls = provider, reader, writer, tls
        self.signed_in = False
        self.token = None
        self.folder = None
        self.writable = False
        self.announced = 0  # The newest UID that the client has been told of. Later ones are invisible to it.
        self.idle_since = None
        self.dead = False

    async def run(self):
        greeting = self.provider.fault_for("imap", "CONNECT") or self.provider.imap_greeting
        await self.send(greeting)
        while line := (await self.reader.readline()).decode().rstrip("\r\n"):
            tag, _, command = line.partition(" ")
            fault = self.provider.fault_for("imap", command)
            if fault == "drop":
                return
            if fault and not fault.startswith("OK"):
                await self.send(fault if fault.startswith("*") else f"{tag} {fault}")
                continue
            verb, _, arguments = command.removeprefix("UID ").partition(" ")
            try:
                if not hasattr(self, verb) or not (self.signed_in or verb in self.BEFORE_SIGN_IN):
                    raise Refusal("BAD Unknown command")
                await getattr(self, verb)(arguments)
                await self.send(*self.news(), f"{tag} {fault or 'OK Success'}")
            except Refusal as refusal:
                await self.send(f"{tag} {refusal}")
                continue
            if verb == "STARTTLS":
                await self.writer.start_tls(self.provider.tls)
                self.tls = True
            elif verb == "LOGOUT":
                return

    BEFORE_SIGN_IN = ("CAPABILITY", "STARTTLS", "LOGIN", "AUTHENTICATE", "LOGOUT")

    async def send(self, *lines):
        data = b"".join((line if isinstance(line, bytes) else line.encode()) + b"\r\n" for line in lines)
        step = 7 if self.provider.split_reads else len(data) or 1
        for start in range(0, 0 if self.dead else len(data), step):
            self.writer.write(data[start : start + step])
            await self.writer.drain()
            await asyncio.sleep(0)

    def news(self):
        messages = self.folder.messages[:] if self.folder else []
        if not messages or messages[-1].uid <= self.announced:
            return []
        self.announced = messages[-1].uid
        return [f"* {len(messages)} EXISTS"]

    def folder_grew(self):
        if self.idle_since is not None and not self.dead:
            self.writer.write("".join(line + "\r\n" for line in self.news()).encode())

    def clock_moved(self):
        if self.token and not self.provider.oauth.is_valid(self.token):
            self.bye(self.provider.token_expired)
        elif self.idle_since is not None and self.provider.now() - self.idle_since > 600:
            self.dead = True

    def bye(self, text):
        self.writer.write(f"* BYE {text}\r\n".encode())
        self.writer.close()

    async def CAPABILITY(self, _):
        words = self.provider.imap_capabilities(self.signed_in).split()
        if not self.tls and self.provider.offers_starttls:
            words = [word for word in words if not word.startswith("AUTH=")] + ["STARTTLS", "LOGINDISABLED"]
        await self.send("* CAPABILITY " + " ".join(word for word in words if word != "IDLE" or self.provider.idle))

    async def STARTTLS(self, _):
        pass

    async def NOOP(self, _):
        pass

    async def LOGOUT(self, _):
        await self.send("* BYE LOGOUT Requested")

    async def LOGIN(self, arguments):
        self.admit(self.provider.imap_password_refusal(*shlex.split(arguments)))

    async def AUTHENTICATE(self, arguments):
        mechanism, _, answer = arguments.partition(" ")
        if not answer:
            await self.send("+ ")
            answer = await self.reader.readline()
        if mechanism == "PLAIN":
            return self.admit(self.provider.imap_password_refusal(*base64.b64decode(answer).decode().split("\0")[1:]))
        token = self.provider.oauth.bearer(answer)
        refusal = self.provider.imap_token_refusal(token)
        if refusal and self.provider.xoauth2_challenge:
            await self.send("+ " + self.provider.xoauth2_challenge)
            if await self.reader.readline() != b"\r\n":
                raise Refusal("BAD Invalid SASL argument")
        self.token = token
        return self.admit(refusal)

    def admit(self, refusal):
        if refusal or not self.tls:
            raise Refusal(refusal or "NO [PRIVACYREQUIRED] Use TLS")
        self.signed_in = True

    async def LIST(self, _):
        for folder in self.provider.folders.values():
            flags = f"\\HasNoChildren {folder.flag}" if self.provider.list_flags else "\\HasNoChildren"
            name = f'"{folder.name}"' if " " in folder.name or self.provider.quotes_names else folder.name
            await self.send(f'* LIST ({flags.strip()}) "/" {name}')

    async def EXAMINE(self, arguments):
        name = shlex.split(arguments)[0].lower()
        self.folder = next((one for one in self.provider.folders.values() if one.name.lower() == name), None)
        if not self.folder:
            raise Refusal("NO [NONEXISTENT] Unknown Mailbox")
        self.writable, self.announced = False, 0
        codes = f"* OK [UIDVALIDITY {self.folder.uidvalidity}] UIDs valid", f"* OK [UIDNEXT {self.folder.uidnext}] Next"
        await self.send(*(self.news() or ["* 0 EXISTS"]), *codes)

    async def SELECT(self, arguments):
        await self.EXAMINE(arguments)
        self.writable = True

    async def STORE(self, arguments):
        for _, message in self.chosen(arguments.split()[0]):
            message.flags.update(re.findall(r"\\\w+", arguments))

    async def IDLE(self, _):
        await self.send("+ idling", *self.news())
        self.idle_since = self.provider.now()
        self.folder_grew()
        if await self.reader.readline() != b"DONE\r\n":
            raise EOFError
        self.idle_since = None

    def chosen(self, uid_set):
        """With their sequence numbers. As in RFC 3501, n:* includes the last message whatever n is."""
        if not self.folder:
            raise Refusal("BAD No folder is open")
        visible = [message for message in self.folder.messages if message.uid <= self.announced]
        last = str(visible[-1].uid if visible else 0)
        ranges = [sorted(map(int, item.split(":"))) for item in uid_set.replace("*", last).split(",")]
        singles = {ends[0] for ends in ranges if len(ends) == 1}
        spans = [ends for ends in ranges if len(ends) == 2]
        return [
            (number, message)
            for number, message in enumerate(visible, 1)
            if message.uid in singles or any(low <= message.uid <= high for low, high in spans)
        ]

    async def SEARCH(self, arguments):
        words = shlex.split(arguments)
        if words[0] == "CHARSET":
            if words[1].upper() not in self.provider.charsets:
                raise Refusal("NO [BADCHARSET (US-ASCII)] The specified charset is not supported.")
            words = words[2:]
        found = [message for _, message in self.chosen(words[1] if words[0] == "UID" else "1:*")]
        if words[0] == "SINCE":
            day = datetime.datetime.strptime(words[1], "%d-%b-%Y").replace(tzinfo=_ZONE).timestamp()
            found = [message for message in found if message.arrived >= day]
        elif words[0] == "TO":
            found = [one for one in found if self.provider.matches(words[1], _fields(one.raw, ["TO"]).decode())]
        elif words[0] not in ("UID", "ALL"):
            raise Refusal("BAD Could not parse command")
        await self.send(" ".join(["* SEARCH", *(str(message.uid) for message in found)]))

    async def FETCH(self, arguments):
        peek, section = re.search(r"BODY(\.PEEK)?\[(.*)\]", arguments).groups()
        lines, refused = [], False
        for number, message in self.chosen(arguments.split()[0]):
            if not re.search(r"HEADER|MIME", section) and not (section and _is_headers(message.raw, section)):
                message.body_fetches += 1
                if message.poison == "drop":
                    await self.send(*lines)
                    raise EOFError
                if message.poison:
                    refused = refused or message.poison == "no"
                    continue
            if self.writable and not peek:
                message.flags.add("\\Seen")
            items = []
            if "RFC822.SIZE" in arguments:
                items.append(b"RFC822.SIZE %d" % self.provider.size_of(message.raw))
            if "INTERNALDATE" in arguments:
                date = datetime.datetime.fromtimestamp(message.arrived, _ZONE).strftime("%d-%b-%Y %H:%M:%S %z")
                items.append(f'INTERNALDATE "{date}"'.encode())
            data = _section(message.raw, section)
            items.append(f"BODY[{section}] ".encode() + (b"NIL" if data is None else b"{%d}\r\n%s" % (len(data), data)))
            items.insert(len(items) if self.provider.uid_last else 0, b"UID %d" % message.uid)
            lines.append(b"* %d FETCH (%s)" % (number, b" ".join(items)))
        if self.provider.empty_fetches:
            self.provider.empty_fetches -= 1
            return
        await self.send(*lines)
        if refused:
            raise Refusal("NO Some messages could not be FETCHed (Failure)")


_ZONE = datetime.timezone(datetime.timedelta(hours=-8))


def _fields(raw, names):
    fields = re.findall(rb"(?m)^[^\s:]+:.*\r\n(?:[ \t].*\r\n)*", raw.partition(b"\r\n\r\n")[0] + b"\r\n")
    return b"".join(one for one in fields if one.partition(b":")[0].decode("latin-1").upper() in names) + b"\r\n"


def _is_headers(raw, section):
    return b"text/rfc822-headers" in (_section(raw, section + ".MIME") or b"")


def _section(raw, section):
    number, rest = re.fullmatch(r"(\d*)\.?(.*)", section).groups()
    if number:
        boundary = re.search(rb'boundary="([^"]+)"', raw)
        parts = raw.split(b"\r\n--" + boundary[1])[1:-1] if boundary else []
        if int(number) > len(parts):
            return None
        head, _, raw = parts[int(number) - 1][2:].partition(b"\r\n\r\n")
        if rest == "MIME":
            return head + b"\r\n\r\n"
    return _fields(raw, rest.upper().partition("(")[2].rstrip(")").split()) if rest else raw

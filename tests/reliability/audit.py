"""Holds what the clients were told against what the store, the provider and the consumers have."""

import email
import json
import subprocess
from collections import Counter

from gateway.post import accounts, holds, search
from gateway.store import checks, listing, messages, outbox
from gateway.store.listing import Filter
from tests.reliability.whole import READER, SENDER

ACCEPTED, DECLINED, CUT = "accepted", "declined", "cut off"


class Audit:
    def __init__(self, whole, told):
        """`told` has the last word on each letter. One that was cut off may be there or not, but never in part."""
        self.whole, self.told = whole, told
        self._posted = set()

    def faults(self):
        """None once the gateway has caught up, so ask until then."""
        with self.whole.site.db() as db, db.snapshot():
            inbox = self._folder(db, READER, "inbox")
            there = [letter for letter in self.told if letter.subject in inbox]
            found = [*self._promises(inbox), *self._sent_copies(db, there), *self._outside(db, there)]
            found += _differences("the search", there, _subjects(search.hits(db, "lines", self._of(db, READER))))
        # The slow checks wait for the quick ones.
        return [*found, *self._consumers(there)] or [*self._bytes(there), *self._archive(there)]

    def _of(self, db, name):
        return Filter(accounts=[accounts.get(db, name).id])

    def _folder(self, db, name, role):
        rows = db.execute(
            "SELECT subject FROM messages m JOIN entries e ON e.message = m.id JOIN mailboxes b ON b.id = e.mailbox_id"
            " WHERE b.account_id = ? AND lower(b.role) = ?",
            (accounts.get(db, name).id, role),
        )
        return Counter(subject for (subject,) in rows)

    def _promises(self, inbox):
        allowed = {ACCEPTED: (1,), DECLINED: (0,), CUT: (0, 1)}
        for letter, word in self.told.items():
            if inbox[letter.subject] not in allowed[word]:
                yield f"{letter.subject} was {word}, and is there {inbox[letter.subject]} times"
        for subject in inbox.keys() - {letter.subject for letter in self.told}:
            yield f"Nobody sent {subject}"

    def _sent_copies(self, db, there):
        sent = [letter for letter in there if letter.door not in ("append", "relay")]
        return _differences("Sent", sent, self._folder(db, SENDER, "sent"))

    def _outside(self, db, there):
        left = Counter(sent["Subject"] for sent in list(self.whole.provider.outgoing))
        yield from _differences("the provider's outgoing mail", [one for one in there if one.goes_out], left)
        for item in (holds.public(db, item) for item in outbox.listed(db)):
            if item["state"] != "sent":
                yield f"{item['subject']} is {item['state']} in the outbox: {item['reason']}"

    def _consumers(self, there):
        whole, new_mail = self.whole, [letter for letter in there if letter.door != "append"]
        every = whole.site.events()
        events = [one for one in every if (one["type"], one["account"]) == ("message.received", f"{READER}@localhost")]
        yield from _differences("the events", new_mail, Counter(event["subject"] for event in events))
        while not whole.receiver.requests.empty():
            request = whole.receiver.next()
            if len(request.body) == int(request.headers["content-length"]):
                self._posted.add(request.json["event"]["id"])
        # These two are at least once.
        woken = {event["id"] for run in whole.wakes() for event in run["events"]}
        for consumer, ids in (("wake", woken), ("webhook", self._posted)):
            yield from (f"{event['subject']} had no {consumer}" for event in events if event["id"] not in ids)
        if whole.bus and (count := whole.bus.count()) != len(every):
            yield f"NATS has {count} of {len(every)} events"
        elif whole.bus and [json.loads(message.data) for message in whole.bus.messages(count)] != every:
            yield "NATS has other events than the store"

    def _bytes(self, there):
        by_subject = {letter.subject: letter for letter in there}
        copies = [(sent["Subject"], sent.raw) for sent in self.whole.provider.outgoing]
        with self.whole.site.db() as db:
            yield from checks.faults(db)
            for item in listing.walk(db, self._of(db, READER)):
                copies.append((item.message.subject, messages.raw(db, item.message)))
        for subject, raw in copies:
            parts = [part.get_payload(decode=True) or b"" for part in email.message_from_bytes(raw).walk()]
            if by_subject[subject].text.split() not in [part.decode().split() for part in parts]:
                yield f"The text of {subject} has changed"

    def _archive(self, there):
        def git(*words):
            return subprocess.run(["git", "-C", self.whole.site.home / "archive", *words], capture_output=True)

        if (checked := git("fsck", "--no-dangling")).returncode:
            yield f"The Git archive is damaged: {checked.stderr}"
        lines = git("grep", "-h", "^subject: ", "HEAD").stdout.decode().splitlines()
        subjects = {line.split('"')[1] for line in lines}
        for letter in there:
            is_of_project = letter.door not in ("append", "relay") and not letter.goes_out
            if is_of_project and letter.subject not in subjects:
                yield f"{letter.subject} is not in the Git archive"


def _subjects(items):
    return Counter(item.message.subject for item in items)


def _differences(place, letters, found):
    wanted = Counter(letter.subject for letter in letters)
    return [
        f"{subject} is in {place} {found[subject]} times, not {wanted[subject]}"
        for subject in wanted | found
        if wanted[subject] != found[subject]
    ]

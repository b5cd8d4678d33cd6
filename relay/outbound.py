"""Hands the outbox to the provider, one message at a time, and never twice.

Before DATA the office records that it is about to begin. If no outcome is recorded after that, be it for a dropped
connection or a crash, the parcel is in doubt, and goes again only if the Sent folder shows that it did not go.
"""

import asyncio
import logging
import time
from collections.abc import Sequence

from relay import pacing
from relay.discovery import MailDomains
from relay.failures import Action, Failure, Streak, of_fault
from relay.keys import Keys
from relay.office import Office, Outcome, Parcel, Sighting
from relay.providers import OUTLOOK
from relay.session import Session
from relay.smtp import Smtp, Unanswered
from relay.timing import backoff

log = logging.getLogger(__name__)

_DOUBT = "The connection was lost before the provider confirmed the message"
# Any later, and the owner may have tidied the Sent folder: that a message is not there then proves nothing.
_ABSENCE_COUNTS_FOR = 3600
# A laptop that wakes after a week has no network for a moment, and that must not bounce its queue.
_FEWEST_TRIES = 10
_LONGEST_SLEEP = 300


class Outbound:
    def __init__(self, keys: Keys, office: Office, submitting: asyncio.Lock, check_mx: bool) -> None:
        self._keys, self._office, self._timing = keys, office, keys.timing
        self._provider = keys.account.provider
        self._submitting = submitting
        self._domains = MailDomains(keys.account.domain) if check_mx else None
        self._smtp: Smtp | None = None
        self._streak = Streak()
        # When a connection was last cut off in DATA. Before this start, one may have been at any moment.
        self._cut_off = time.time()
        self._per_message = min(self._provider.per_message, self._provider.per_day or self._provider.per_message)

    async def run(self) -> None:
        """Until cancelled, or until a failure that only the user can cure."""
        try:
            while True:
                try:
                    await self._step()
                    continue
                except Exception as error:
                    failure = self._streak.add(of_fault(error))
                await self._hang_up()
                await self._office.report("outbound", failure)
                if failure.stops:
                    return
                await asyncio.sleep(self._wait_after(failure, self._streak.length - 1))
        finally:
            if self._smtp:
                self._smtp.close()

    def _wait_after(self, failure: Failure, failures: int) -> float:
        if failure.action is Action.HOLD:
            return self._timing.hold
        return backoff(self._timing.retry, self._timing.retry_at_most, failures)

    async def _step(self) -> None:
        """Raises Failure for trouble that the next parcel would meet too."""
        parcel = await self._office.next_parcel(self._timing.linger if self._smtp else None)
        if parcel is None:
            await self._hang_up()
        elif parcel.doubt_since is not None:
            await self._office.settle(parcel, await self._resolve(parcel, parcel.doubt_since))
        elif self._domains and (refused := await self._domains.refusals(list(parcel.recipients))):
            await self._office.settle(parcel, Outcome(refused=refused))
        else:
            await self._send(parcel)

    async def _send(self, parcel: Parcel) -> None:
        recipients, data = self._next_copy(parcel)
        slot = 0.0
        if self._provider.per_minute or self._provider.per_day:
            earlier = await self._office.submissions(time.time() - pacing.DAY)
            slot = pacing.next_slot(self._provider, earlier, len(recipients))
        if slot > time.time():
            reason = "Waiting, to stay below the provider's sending limit"
            await self._office.settle(parcel, Outcome(reason=reason, waiting=True))
            if slot - time.time() > self._timing.linger:
                await self._hang_up()
            await asyncio.sleep(min(slot - time.time(), _LONGEST_SLEEP))
            return
        try:
            await self._submit(parcel, recipients, data)
        except Failure as failure:
            outcome = self._declined(parcel, dict.fromkeys(recipients, failure))
            if failure.concerns_account or self._smtp is None:
                outcome.retry_at = 0  # The whole queue waits, so that mail leaves in the order in which it was sent.
            await self._office.settle(parcel, outcome)
            if failure.concerns_account or not (self._smtp and self._smtp.connected):
                raise
            await self._smtp.reset()

    def _next_copy(self, parcel: Parcel) -> tuple[Sequence[str], bytes]:
        if self._provider.family != OUTLOOK:
            return parcel.recipients[: self._per_message], parcel.data
        # Outlook.com has been seen to drop recipients that no header names. So each hidden one gets a copy that
        # names them alone (RFC 5322 §3.6.3), which shows nobody to anybody whether or not the field is removed.
        if named := [recipient for recipient in parcel.recipients if recipient not in parcel.hidden]:
            return named[: self._per_message], parcel.data
        return parcel.recipients[:1], f"Bcc: {parcel.recipients[0]}\r\n".encode() + parcel.data

    async def _submit(self, parcel: Parcel, recipients: Sequence[str], data: bytes) -> None:
        smtp, declined = await self._envelope(recipients, data)
        taken = [recipient for recipient in recipients if recipient not in declined]
        if taken:  # Those who were one too many are next at once.
            declined = {recipient: why for recipient, why in declined.items() if why.action is not Action.SPLIT}
        outcome = self._declined(parcel, declined)
        async with self._submitting:
            if taken and await self._office.begin(parcel, taken):
                try:
                    outcome.message_id = await smtp.data(data)
                except Unanswered:
                    self._cut_off = time.time()
                    again = self._cut_off + self._timing.again
                    outcome = Outcome(refused=outcome.refused, reason=_DOUBT, retry_at=again, in_doubt=True)
                except Failure as failure:
                    if failure.action is not Action.SPLIT or len(taken) == 1:
                        raise
                    self._per_message = len(taken) // 2
                    await smtp.reset()
                else:
                    outcome.accepted = taken
            else:
                await smtp.reset()
            await self._record(parcel, outcome)
        if outcome.accepted:
            self._streak = Streak()
            await self._office.report("outbound", None)

    async def _record(self, parcel: Parcel, outcome: Outcome) -> None:
        """The provider's answer exists nowhere else, so a store that is busy or full is waited for."""
        for failures in range(10):
            try:
                await self._office.settle(parcel, outcome)
                return
            except Exception:
                log.exception("The outcome of a message could not be recorded")
                await asyncio.sleep(backoff(self._timing.again, self._timing.silence, failures))

    async def _envelope(self, recipients: Sequence[str], data: bytes) -> tuple[Smtp, dict[str, Failure]]:
        if self._smtp and self._smtp.connected:
            try:
                return self._smtp, await self._smtp.envelope(recipients, data)
            except Failure as failure:
                # A connection that was kept may have died, or its token run out, since the last message.
                if self._smtp.connected and failure.action is not Action.AUTH:
                    raise
        await self._hang_up()
        self._smtp = await self._keys.sign_in(Smtp.open)
        return self._smtp, await self._smtp.envelope(recipients, data)

    def _declined(self, parcel: Parcel, declined: dict[str, Failure]) -> Outcome:
        outcome, now = Outcome(), time.time()
        overdue = now - parcel.queued > self._timing.give_up and parcel.failures >= _FEWEST_TRIES
        for recipient, failure in declined.items():
            if failure.action is Action.FAIL:
                outcome.refused[recipient] = failure.explained()
            elif overdue and not failure.stops:
                outcome.refused[recipient] = f"Given up after five days. The last answer was: {failure}"
            else:
                outcome.reason = failure.explained()
                outcome.retry_at = now + self._wait_after(failure, parcel.failures)
        return outcome

    async def _resolve(self, parcel: Parcel, since: float) -> Outcome:
        now, usual = time.time(), self._provider.sent_copy_within
        # An upload may be long, so the provider's time to file its copy runs from the end of it.
        waited = now - self._cut_off
        may_resend = usual is not None and now - since < _ABSENCE_COUNTS_FOR
        later = Outcome(reason=_DOUBT, retry_at=now + max(self._timing.again, min(waited, 60)), in_doubt=True)
        sighting, complete = Sighting(), False
        try:
            sent: dict[int, bytes] = {}
            async with Session(self._keys) as session:
                complete = await session.sent_since(since, sent)
            sighting = await self._office.sight(parcel, sent)
        except Failure as failure:
            if usual is not None and not failure.stops and waited < _ABSENCE_COUNTS_FOR:
                return later
        if sighting.found:
            return Outcome(accepted=list(parcel.doubtful), message_id=sighting.found)
        if usual is not None and waited < (self._timing.sent_copy or usual):
            return later
        if may_resend and complete and sighting.absent:
            return Outcome(reason=f"{_DOUBT}, and it is not in the Sent folder")
        return Outcome(unknown=list(parcel.doubtful), reason=f"{_DOUBT}, and the Sent folder cannot tell if it went")

    async def _hang_up(self) -> None:
        smtp, self._smtp = self._smtp, None
        if smtp:
            await smtp.quit()

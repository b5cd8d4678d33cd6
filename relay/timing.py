"""Every wait of the relay, in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    # Between looks at the spam folder. Each look renews IDLE, and so finds a connection that died silently.
    poll: float = 30
    # How long a server may say nothing while it owes an answer.
    silence: float = 60
    # RFC 5321 §4.5.3.2.6: a server may think for ten minutes about a message that it has received.
    after_data: float = 600
    reconnect: float = 0.5
    reconnect_at_most: float = 300
    # The pause after an answer marked [THROTTLED], and after a refusal for using too much.
    throttled: float = 5
    over_quota: float = 900
    # Between tries at a message that the provider lists but does not hand over, and between looks in Sent.
    again: float = 0.5
    retry: float = 5
    retry_at_most: float = 1800
    hold: float = 3600
    # RFC 5321 §4.5.4.1: keep trying for four or five days.
    give_up: float = 5 * 86400
    # How long a copy may take to appear in the Sent folder. Zero: as long as is usual for the provider.
    sent_copy: float = 0
    # An SMTP connection is kept this long for the next message, as Gmail refuses frequent sign-ins.
    linger: float = 60


def backoff(first: float, most: float, failures: int) -> float:
    """The wait after one more failure, given how many came before it."""
    return min(most, first * 2.0 ** min(failures, 30))

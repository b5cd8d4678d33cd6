import pytest

from relay import failures
from relay.failures import Action


@pytest.mark.parametrize(
    ("family", "reply", "action"),
    [
        ("gmail", "421 4.3.0 Temporary System Problem", Action.RETRY),
        ("gmail", "454 4.7.0 Too many login attempts", Action.RETRY),
        ("gmail", "452 4.5.3 Your message has too many recipients", Action.SPLIT),
        ("gmail", "550 5.4.5 Daily user sending quota exceeded", Action.HOLD),
        ("gmail", "535 5.7.8 Username and Password not accepted", Action.AUTH),
        ("gmail", "534 5.7.9 Application-specific password required", Action.SETUP),
        ("gmail", "552 5.2.3 Your message exceeded Google's message size limits", Action.FAIL),
        ("outlook", "432 4.3.2 Concurrent connections limit exceeded", Action.RETRY),
        ("outlook", "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", Action.HOLD),
        ("outlook", "554 5.2.0 STOREDRV.Submission.Exception:OutboundSpamException", Action.HOLD),
        ("outlook", "554 5.2.2 mailbox full", Action.HOLD),
        ("generic", "554 5.2.2 mailbox full", Action.FAIL),
        ("outlook", "554 5.2.252 SendAsDenied", Action.FAIL),
        ("outlook", "554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException", Action.FAIL),
        ("outlook", "550 5.2.253 Sender throttled", Action.HOLD),
        ("outlook", "535 5.7.3 Authentication unsuccessful", Action.AUTH),
        ("outlook", "535 5.7.139 Unsuccessful, SmtpClientAuthentication is disabled for the Tenant", Action.SETUP),
        ("generic", "550 5.1.1 No such user", Action.FAIL),
    ],
)
def test_smtp_replies(family, reply, action):
    assert failures.of_smtp(family, int(reply[:3]), reply[4:]).action is action


def test_a_refused_connection_bounces_nothing():
    assert failures.of_smtp("generic", 554, "No service", connecting=True).action is Action.RETRY


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("NO [AUTHENTICATIONFAILED] Invalid credentials (Failure)", Action.AUTH),
        ("NO AUTHENTICATE failed.", Action.AUTH),
        ("NO [ALERT] Application-specific password required", Action.SETUP),
        ("NO Basic authentication is disabled.", Action.SETUP),
        ("NO [ALERT] Too many simultaneous connections. (Failure)", Action.RETRY),
        ("NO [UNAVAILABLE] Temporary authentication failure", Action.RETRY),
        ("NO [OVERQUOTA] Account exceeded command or bandwidth limits.", Action.SLOW),
        ("BYE Session expired, please login again.", Action.RETRY),
        ("BYE Session invalidated - AccessTokenExpired", Action.RENEW),
    ],
)
def test_imap_replies_to_a_sign_in(reply, action):
    assert failures.of_imap("generic", reply, signing_in=True).action is action


def test_a_suggested_backoff_is_kept():
    assert (
        failures.of_imap("outlook", "BAD Request is throttled. Suggested Backoff Time: 1500 milliseconds").wait == 1.5
    )


def test_not_connected_becomes_a_matter_of_setup_if_it_lasts():
    streak, failure = failures.Streak(), failures.of_imap("outlook", "BAD User is authenticated but not connected.")
    assert [streak.add(failure).stops for _ in range(20)] == [False] * 19 + [True]


def test_a_servers_words_cannot_drive_a_terminal():
    assert str(failures.of_smtp("generic", 550, "no\r\n\x1b[2Jway")) == "550 no [2Jway"

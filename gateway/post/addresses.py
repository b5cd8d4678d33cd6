"""Outside addresses that a user gives us. Whether their domain takes mail is asked later, by the relay."""

from gateway.errors import Invalid


def checked(address: str) -> str:
    """The address as it goes in an envelope: its domain in lower case and in ASCII."""
    from email_validator import EmailNotValidError, validate_email  # It takes 50 ms to import.

    try:
        valid = validate_email(address.strip(), check_deliverability=False)
    except EmailNotValidError as error:
        raise Invalid(f"{address[:300]!r} is not an address that mail can go to. {error} Check its spelling.") from None
    return f"{valid.local_part}@{valid.ascii_domain}"

"""Random ids."""

import os


def new_uuid() -> str:
    """A version 4 UUID. The uuid module costs the command 3 ms to import, and three times as much a call."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"

"""The two names from `typing` that modules on the command's path need, without the 4 ms of importing it.

Agents run the command on every turn, so those modules also leave out dataclasses, pathlib, logging, email and asyncio.
"""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import NamedTuple
else:
    import sys

    if sys.version_info >= (3, 14):  # A class body no longer holds its annotations.
        from typing import NamedTuple
    else:
        from collections import namedtuple

        class _Record(type):
            def __new__(cls, name, bases, body):
                if not bases:
                    return super().__new__(cls, name, bases, body)
                fields = body["__annotations__"]
                defaults = [body.pop(field) for field in fields if field in body]
                record = namedtuple(name, fields, defaults=defaults, module=body["__module__"])
                for key, value in body.items():
                    setattr(record, key, value)
                return record

        class NamedTuple(metaclass=_Record):
            pass


__all__ = ["TYPE_CHECKING", "NamedTuple"]

"""The entry point."""

import sys

from gateway.cli import output
from gateway.errors import GatewayError


def main(argv: list[str] | None = None) -> int:
    from gateway.cli import runner

    try:
        return runner.run(sys.argv[1:] if argv is None else argv)
    except GatewayError as error:
        return output.fail(str(error))
    except KeyboardInterrupt:
        return 130

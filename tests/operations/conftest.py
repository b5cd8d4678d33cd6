from tests.cli.conftest import cli  # noqa: F401
from tests.relaying.conftest import gmail, rig_for  # noqa: F401

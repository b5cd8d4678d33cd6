import resource

import pytest

from tests.reliability.faults import CappedFiles, Storm
from tests.reliability.whole import everything_on


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to cap a running server's files")
def test_no_mail_is_lost_or_doubled_by_kills_a_full_disk_or_a_provider_that_drops(tmp_path):
    with everything_on(tmp_path, short_waits=True) as whole:
        assert Storm(whole, CappedFiles(whole.site), seed=1).run(kills=6) == []
        assert whole.provider.outgoing

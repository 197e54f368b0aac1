import os
from functools import partial

import pytest

from candychest_common.isolation import ResourceLimitError, ResourceLimits, call_with_limits

LIMITS = ResourceLimits(max_cpu_s=10, max_memory_bytes=1e8)


def test_worker_is_reused_after_an_error_and_replaced_after_a_crash():
    worker_pid, _ = call_with_limits(os.getpid, LIMITS)
    with pytest.raises(ValueError, match="invalid literal"):
        call_with_limits(partial(int, "x"), LIMITS)
    assert call_with_limits(os.getpid, LIMITS)[0] == worker_pid != os.getpid()

    with pytest.raises(ResourceLimitError, match=r"crashes .*exit status 3"):
        call_with_limits(partial(os._exit, 3), LIMITS)
    assert call_with_limits(partial(print, "not part of the reply"), LIMITS)[0] is None

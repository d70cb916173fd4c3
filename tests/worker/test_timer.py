import os
import signal
import subprocess
import sys

import pytest

from tests.support.load import BURSTS, busy_machine

SPINNER = """
import time
from schemaward_worker.process.timer import arm
print(time.process_time(), flush=True)
arm(0.3)
while time.process_time() < 5: pass
"""


@pytest.mark.programs
def test_other_processes_use_up_none_of_the_budget():
    with subprocess.Popen([sys.executable, "-c", SPINNER], stdout=subprocess.PIPE) as spinner, busy_machine(BURSTS):
        before = float(spinner.stdout.readline())
        _, status, usage = os.wait4(spinner.pid, 0)
    assert os.waitstatus_to_exitcode(status) == -signal.SIGPROF
    assert 0.29 < usage.ru_utime + usage.ru_stime - before < 0.45

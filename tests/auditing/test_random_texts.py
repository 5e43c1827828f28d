import subprocess
import sys
from contextlib import closing

from support import hosts
from support.processes import descendants, survivors
from tokaudit.auditing.random_texts import RandomTexts

ENDLESS = """
import sys, time
from pathlib import Path
from tokaudit.auditing import random_texts

random_texts.COUNT = 10**9
texts = random_texts.RandomTexts(0, False, Path(sys.argv[1]))
print(flush=True)
time.sleep(600)
"""


def test_waiting_for_the_texts_does_not_end_their_process(tmp_path):
    with closing(RandomTexts(0, False, tmp_path)) as random:
        assert len(random.texts()) > 200


@hosts.linux_only
def test_the_process_ends_with_a_killed_command(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ENDLESS, tmp_path], stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        started = descendants(command.pid)
        command.kill()
    assert started
    assert survivors(started) == set()

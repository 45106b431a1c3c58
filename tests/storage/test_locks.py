import subprocess
import sys

import pytest

from fastmcmc.storage.locks import FileInUseError, WriterLock

HOLDER = """
import sys
from fastmcmc.storage.locks import WriterLock
lock = WriterLock(sys.argv[1])
print("held", flush=True)
sys.stdin.read()
"""


def test_one_holder_in_a_process(tmp_path):
    with WriterLock(tmp_path / "run"), pytest.raises(FileInUseError, match="this process"):
        WriterLock(tmp_path / "." / "run")
    WriterLock(tmp_path / "run")  # dropped at once, and so released
    WriterLock(tmp_path / "run").release()
    assert not list(tmp_path.iterdir())


def test_the_lock_dies_with_its_process(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path / "run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(FileInUseError, match="another process"):
            WriterLock(tmp_path / "run")
        holder.kill()
    WriterLock(tmp_path / "run").release()

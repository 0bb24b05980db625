"""Moves the server's clock ahead by the seconds in the file `clock`, once that is written."""

import time
from pathlib import Path

real_time, real_gmtime = time.time, time.gmtime
FILE = Path("clock")


def shifted_time():
    return real_time() + (float(FILE.read_text() or 0) if FILE.exists() else 0)


time.time = shifted_time
time.gmtime = lambda moment=None: real_gmtime(shifted_time() if moment is None else moment)

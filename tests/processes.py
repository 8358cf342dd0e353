"""Run code in a process of its own."""

import os
import subprocess
import sys


def run_python(code, **environment):
    """Return what the code prints. It must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout.strip()

"""Run the manual's examples, and write what they print into its pages.

The output of a `python` block is the `output` block after it. That of a command is the lines below
it in its `console` block; a command with none is only run. To add an output, put any word there.
An image straight after a `python` block, or after its output, is the last figure that it drew.

Name some pages to rewrite only those.
"""

import contextlib
import io
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n"
    r"(?:\n```output\n(?P<shown>.*?)^```\n)?"
    r"(?=\n!\[[^]]*\]\((?P<image>[^)]*)\)|)",
    re.M | re.S,
)
_COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.M)
_NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")


def agree(shown, printed):
    """Whether two outputs differ only as machines do: in spacing, last digits and tiny gaps."""
    ours, theirs = (_NUMBER.split(text) for text in (shown, printed))
    return (
        len(ours) == len(theirs)
        and all(a.split() == b.split() for a, b in zip(ours[::2], theirs[::2], strict=True))
        and all(
            math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-10)
            for a, b in zip(ours[1::2], theirs[1::2], strict=True)
        )
    )


def _refreshed(found, printed):
    """The matched text, with its output replaced if it shows one that is out of date."""
    if not found["shown"] or agree(found["shown"], printed):
        return found[0]
    start, end = (position - found.start() for position in found.span("shown"))
    lines = "".join(line.rstrip() + "\n" for line in printed.splitlines())
    return found[0][:start] + lines + found[0][end:]


def _run_command(found):
    done = subprocess.run(found["command"], shell=True, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{found['command']}\n{done.stderr}")
    return _refreshed(found, done.stdout)


def run(page, save_images=False):
    """Run a page's examples in the current folder. Return its text with their outputs."""
    names = {"__name__": "__main__"}

    def run_example(found):
        if found["language"] == "console":
            return _COMMAND.sub(_run_command, found[0].removesuffix("```\n")) + "```\n"
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(found["code"], page.name, "exec"), names)
        if save_images and found["image"]:
            plt.gcf().savefig(page.parent / found["image"], dpi=80)
        plt.close("all")
        return _refreshed(found, printed.getvalue())

    return _EXAMPLE.sub(run_example, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    plt.switch_backend("agg")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            shutil.copytree(ROOT / "examples", "examples")
            page.write_text(run(page, save_images=True), encoding="utf-8")

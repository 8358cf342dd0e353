"""The problem that a fit would pose, for tests of the certificates."""

from slopewise.inputs.loading import load
from slopewise.options import Options
from slopewise.solvers.posing import pose


def problem_of(X, y, **options):
    checked = Options(options)
    return pose(load(X, y, None, {}, checked), checked)

"""A pause for compiling is explained, even if it is made of short ones."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from slopewise.kernels import compiler


@pytest.mark.parametrize("is_terminal", [True, False])
def test_short_compilations_add_up_to_one_notice(monkeypatch, capsys, is_terminal):
    timer, clock = Mock(), iter([0, 0.3, 10, 10.3, 20, 20.3])
    monkeypatch.setattr(compiler, "threading", SimpleNamespace(Timer=timer))
    monkeypatch.setattr(compiler, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(compiler, "has_audience", lambda: is_terminal)
    compilation = SimpleNamespace(data={"dispatcher": compiler.kernel(lambda: None)})
    notice = compiler._CompilationNotice()
    for _ in range(3):
        notice.on_start(compilation)
        notice.on_end(compilation)

    waits = [call.args[0] for call in timer.call_args_list]
    assert waits == pytest.approx([0.5, 0.2, -0.1] * is_terminal)
    for call in timer.call_args_list:
        call.args[1]()
    assert capsys.readouterr().err.count("compiling") == is_terminal

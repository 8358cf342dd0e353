"""Replacing a file must change its content and nothing else."""

import os
import stat
import struct
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from slopewise.core.atomic import atomic_write, locked

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's permissions")

ALICE, BOB, TEAM = 5001, 5002, 6000


def replace(path):
    with atomic_write(path) as file:
        file.write(b"new")


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.fixture
def alices():
    """A file of one user, in a folder where all may write."""
    if os.geteuid():
        pytest.skip("only root can act as other users")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "model.json")
        path.write_text("old")
        os.chown(path, ALICE, TEAM)
        path.chmod(0o660)
        yield path


@contextmanager
def acting_as(user, *groups):
    own_group, own_groups = os.getegid(), os.getgroups()
    os.setgroups(groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_groups)


def test_the_draft_of_a_private_file_is_private(save):
    path = save("old")
    path.chmod(0o600)
    with atomic_write(path):
        assert [access(one)[2] for one in path.parent.iterdir()] == [0o600, 0o600]


def test_a_new_file_is_like_any_other_whatever_its_name(save, tmp_path):
    path = tmp_path / ("\N{GRINNING FACE}" * 62)
    replace(path)
    assert access(path) == access(save("plain"))


def test_root_keeps_the_owner_and_the_group(alices):
    replace(alices)
    assert access(alices) == (ALICE, TEAM, 0o660)


@pytest.mark.parametrize(("groups", "expected"), [([TEAM], (TEAM, 0o660)), ([], (BOB, 0o600))])
def test_a_group_s_rights_never_pass_to_another_group(alices, groups, expected):
    with acting_as(BOB, *groups):
        replace(alices)
    assert access(alices) == (BOB, *expected)


def test_an_access_list_is_kept(save):
    """Without its list, the mode alone would open this file to its group."""
    path, name, nobody = save("old"), "system.posix_acl_access", 2**32 - 1
    entries = [(1, 6, nobody), (2, 4, BOB), (4, 0, nobody), (16, 4, nobody), (32, 0, nobody)]
    rights = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, name, rights)
    except OSError:
        pytest.skip("this file system has no access lists")
    replace(path)
    assert os.getxattr(path, name) == rights


@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd"])
def test_a_descriptor_s_name_appends_to_it(save, tmp_path, folder):
    path, link = save("old "), tmp_path / "link"
    with path.open("ab") as file:
        link.symlink_to(f"{folder}/{file.fileno()}")
        with locked(link, pytest.fail):
            replace(link)
        file.write(b" more")
    assert path.read_text() == "old new more"
    assert set(tmp_path.iterdir()) == {path, link}


def test_a_second_user_can_take_the_lock(alices):
    with locked(alices.with_name("other"), pytest.fail):
        pass  # The other users may be unable to read the code that this imports.
    for user in ALICE, BOB:
        with acting_as(user, TEAM), locked(alices, pytest.fail):
            replace(alices)
        assert access(alices) == (user, TEAM, 0o660)


def test_a_second_writer_waits(save):
    path, is_waiting = save("old"), threading.Event()

    def write():
        with locked(path, is_waiting.set):
            replace(path)

    second = threading.Thread(target=write)
    with locked(path, pytest.fail):
        second.start()
        assert is_waiting.wait(30)
        assert path.read_text() == "old"
    second.join()
    assert path.read_text() == "new"

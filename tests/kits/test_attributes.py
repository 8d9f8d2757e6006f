"""A file is replaced by a rename, which by itself would shed its ACL and its other extended attributes."""

import os
import struct

import pytest

from tests.kits.worlds import undo

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
# Linux's form of: the owner and user 1234 may read and write, and the owning group may not.
ENTRIES = [(0x01, 6, -1), (0x02, 6, 1234), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in ENTRIES)


def attributes(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.fixture
def marked(root):
    try:
        for path in (root / "docs", root / "docs/latin.txt"):
            os.setxattr(path, "user.tag", b"\xffblue")
        os.setxattr(path, ACCESS, ACL)
    except (AttributeError, OSError):
        pytest.skip("this file system has no ACLs")
    return path


def test_an_edit_and_its_undo_keep_them(gate, files, maria, marked):
    before = attributes(marked)
    edited = files.edit_file("docs/latin.txt", "two", "2")
    assert (edited.status, attributes(marked)) == ("done", before)
    assert (undo(gate, maria, edited).status, attributes(marked)) == ("undone", before)


def test_a_deleted_folder_comes_back_with_its_own_and_no_others(gate, files, maria, root, marked):
    os.setxattr(root, DEFAULT, ACL)
    paths = [path for path in (root / "docs", *(root / "docs").rglob("*")) if not path.is_symlink()]
    before = [attributes(path) for path in paths]
    assert undo(gate, maria, files.delete_file("docs")).status == "undone"
    assert [attributes(path) for path in paths] == before

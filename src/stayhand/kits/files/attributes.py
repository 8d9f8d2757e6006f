"""Extended attributes, which on Linux include ACLs. Python reaches them on no other system."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

_ACLS = {b"system.posix_acl_access", b"system.posix_acl_default"}
_PRIVILEGES = b"security.capability"


def read(path: Path) -> dict[bytes, bytes] | None:
    if sys.platform != "linux":
        return None
    try:
        names = os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return None
    return {os.fsencode(name): os.getxattr(path, name, follow_symlinks=False) for name in names}


def for_new_content(kept: dict[bytes, bytes] | None) -> dict[bytes, bytes] | None:
    """As after any write, the file no longer has the privileges that were given to its old content."""
    return kept and {name: value for name, value in kept.items() if name != _PRIVILEGES}


def write(path: Path, wanted: dict[bytes, bytes]) -> None:
    if sys.platform != "linux":
        return
    for name in (read(path) or {}).keys() & (_ACLS - wanted.keys()):  # just inherited, and would let others in
        os.removexattr(path, name)
    # An ACL sets the mode too, and the others can be set only while the file is writable.
    for name in sorted(wanted, key=lambda name: name in _ACLS):
        if name in _ACLS or name.startswith(b"user."):
            os.setxattr(path, name, wanted[name])
        else:
            with suppress(OSError):  # the system's own, which only root may set
                os.setxattr(path, name, wanted[name])

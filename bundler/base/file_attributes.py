"""Gives a new file the owner, mode, ACL, capabilities and other extended attributes of its original."""

import errno
import os
import stat
from collections.abc import Iterator

from .errors import Error, printable

_ACL = "system.posix_acl_access"
_OF_THE_OLD_CONTENTS = ("security.ima", "security.evm")  # digests, with which the kernel would refuse the new file


def take_after(new: str, old: str, *, replaces: bool) -> None:
    """A file that `replaces` the old one gets all, or this raises. A copy gets what it can, as by `cp -a`."""
    if replaces:
        with open(new, "rb") as file:
            os.fsync(file.fileno())  # there will be no other copy
    status = os.stat(old)
    mode = stat.S_IMODE(status.st_mode)
    lost = []
    # The owner comes first, as changing it clears capabilities and the set-ID bits.
    if not _give_owner(new, status):
        lost.append(f"owner and group ({status.st_uid}:{status.st_gid})")
        mode &= ~(stat.S_ISUID | stat.S_ISGID)  # they would lend another's rights
    for name in _give_extended_attributes(new, old):
        lost.append(f"attribute {printable(name)}")
        if name == _ACL:
            mode &= ~stat.S_IRWXG  # these bits were the ACL's mask, and would become the group's rights
    os.chmod(new, mode)
    if stat.S_IMODE(os.stat(new).st_mode) != mode:
        lost.append(f"mode ({mode:o})")
    if lost and replaces:
        cure = "run this as a user who may set that, or write a copy with -o"
        raise Error(f"{printable(old)}: a new file in its place would lose its {' and its '.join(lost)}; {cure}")


def _give_owner(new: str, wanted: os.stat_result) -> bool:
    # One at a time: only root may give a file away, but any member may give it to a group.
    for user, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        try:
            os.chown(new, user, group)
        except OSError:
            continue
    found = os.stat(new)
    return (found.st_uid, found.st_gid) == (wanted.st_uid, wanted.st_gid)


def _give_extended_attributes(new: str, old: str) -> Iterator[str]:
    """Yields those that it could not make the same. The new file may have inherited some from its folder."""
    wanted, inherited = _names(old), _names(new)
    # The ACL comes last, as it may take away the right to set the others.
    for name in sorted(wanted | inherited, key=lambda each: (each == _ACL, each)):
        try:
            if name not in wanted:
                if not name.startswith("security."):  # a label that the system gives every new file
                    os.removexattr(new, name)
            elif name not in inherited or os.getxattr(new, name) != os.getxattr(old, name):
                os.setxattr(new, name, os.getxattr(old, name))
        except OSError:
            yield name


def _names(path: str) -> set[str]:
    try:
        return set(os.listxattr(path)).difference(_OF_THE_OLD_CONTENTS)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return set()

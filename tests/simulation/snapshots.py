"""The harm that may come to a snapshot, and the check that it changes no answer."""

import re
import struct

from store.states import from_the_journal_alone, plain

from besom.store.journal import JournalDamage
from besom.store.reading import replay_from_snapshot
from besom.store.snapshot.files import STATE_FILE
from simulation.record import Violation

_FLOAT = re.compile(rb"\xcb\x3f.{7}", re.DOTALL)  # as MessagePack holds one of about the size of a loss


class Vandal:
    """Deletes, tears, forges and puts back the files of a snapshot, behind the back of every process."""

    def __init__(self, disk, directory, random):
        self._disk = disk
        self._directory = str(directory)
        self._random = random
        self._copies = []  # of the folder, as it was each time that it was about to be harmed

    def strike(self):
        """Do some harm, and return its name; or None if there was nothing to do it to."""
        files = self._disk.peek_folder(self._directory)
        if not files.get(STATE_FILE) or (self._copies and self._copies[-1][STATE_FILE] == files[STATE_FILE]):
            return None
        self._copies.append(files)
        curves = [name for name in files if name.endswith(".curves") and files[name]]
        name = self._random.choice(curves if curves and self._random.random() < 0.5 else [STATE_FILE])
        content = files[name]
        harm = self._random.choice(["deleted", "torn", "forged", "stale" if self._copies[:-1] else "forged"])
        match harm:
            case "deleted":
                changes = {name: None} if self._random.random() < 0.5 else None
            case "torn":
                kept = content[: self._random.randrange(len(content))]
                changes = {name: kept.ljust(self._random.choice([0, len(content)]), b"\0")}
            case "forged":
                changes = {name: self._forged(content)}
            case "stale":
                earlier = self._random.choice(self._copies[:-1])
                changes = self._random.choice([earlier, {STATE_FILE: earlier[STATE_FILE]}])
        self._disk.tamper(self._directory, changes)
        return harm

    def _forged(self, content):
        """Change a number so that the file still decodes, or in a file of curves any byte."""
        if numbers := [match.start() + 1 for match in _FLOAT.finditer(content)]:
            start = self._random.choice(numbers)
            new = struct.pack(">d", self._random.random())
        else:
            start = self._random.randrange(len(content))
            new = bytes([content[start] ^ 0x10])
        return content[:start] + new + content[start + len(new) :]


def check_snapshot(world, folder, delay=0.0):
    """The state is the same with the snapshot and without it, even if its curves are read only after a delay."""
    with world.one_moment():
        state, _, in_snapshot = replay_from_snapshot(folder)
        if not in_snapshot:
            return
        try:
            true = from_the_journal_alone(folder)
        except JournalDamage:  # another host's append is on its way; `replay` has refused any other damage
            return
    world.kernel.sleep(delay)
    shown = plain(state)
    if differing := [name for name, value in plain(true).items() if value != shown[name]]:
        raise Violation(f"a snapshot changes the state: its {' and '.join(differing)}")
    world.snapshots_compared += 1

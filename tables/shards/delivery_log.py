"""The delivery log: a shard's stored deliveries, which readers and sinks follow by their own cursors.

Deliveries are stored in runs (`runs.py`), keyed by incarnation and last seq. A run is in one of two places:

- *The log* holds most. In Kafka it is the deliveries topic, which drops its oldest records, whoever they
  belong to. Each local copy of the store removes old runs by itself.
- *The state* holds those that Kafka must not drop by itself. In Kafka it is the compacted changelog, where a
  run stays until the shard's owner deletes it. A run goes here if it holds an insight's text, which may have
  to be rewritten; if it is part of a chain, whose start must last as long as its end; or if its principal has
  used up its share of the topic. So one principal cannot push another's runs out of Kafka.

Each place has an index of each principal's runs by age (`run_index.py`), and an account of their bytes. A
principal's runs expire oldest first, in whichever place they are: when they pass the retention, or early when
the principal is over its budget.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import merge
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import Struct

from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.tables.shards.run_index import Entry, Principal, RunIndex, principal_key
from tailwatch.tables.shards.runs import ChainReader, Run, RunMaker, decode_run
from tailwatch.tables.shards.sink_ledger import Ledger
from tailwatch.tables.storage.database import Database, Writes

DELIVERIES, META, STATE = "deliveries", "meta", "state"
# deliveries:  incarnation, last seq -> Run
# meta:        _INDEX: see RunIndex; _ACCOUNTS: principal -> _Account
# state:       _RUNS: incarnation, last seq -> Run; _NOTES: incarnation -> _Note; _INDEX and _ACCOUNTS too
_RUNS, _INDEX, _ACCOUNTS, _NOTES = b"R", b"I", b"A", b"N"
_PRINCIPAL_END, _TIME_END = 17, 25
"""Where those parts end in a key of an index."""
INCARNATION_IN = {_RUNS: slice(1, -8), _INDEX: slice(_TIME_END, -8), _NOTES: slice(1, None)}
"""For each kind of key in the state that belongs to one incarnation, where the key names it."""
ACCOUNT_KEYS = _ACCOUNTS
_FORMAT_1_TIMES = b"t"
"""The prefix of format 1's index in meta, which maps a run's time and key to its size."""
_EXPIRED_AT_ONCE = 200
_MIGRATED_AT_ONCE = 20_000
_CHAINS_IN_HAND = 4
_ALL = 2**62
_encode = msgspec.json.Encoder().encode

Packed = Sequence[tuple[Run, bytes]]
"""Runs, each with its encoding."""


class Budgets(NamedTuple):
    """The bytes of deliveries that one principal, and all together, may store on one shard."""

    principal: int | None = None
    total: int | None = None

    def of(self, principal: Principal) -> int:
        """A principal's budget. Without a policy there are no principals, and no budget for each."""
        return _ALL if principal is None or self.principal is None else self.principal


class _Account(Struct, array_like=True):
    principal: Principal
    held: int = 0
    spent: int = 0
    """The bytes of runs that have expired early, but that the deliveries topic may still hold."""
    spent_at: int = 0
    """When the last of those was written."""


class _Note(Struct, array_like=True):
    """Facts about an incarnation that has had runs in the state, or has lost some early."""

    has_text: bool = False
    floor: int = 0
    """The deliveries up to here have expired, even if they are still stored."""
    over_budget: int = 0
    """The last delivery that expired because its principal was over its budget."""


class DeliveryLog:
    """Writes, reads and expires the runs of one shard."""

    def __init__(self, database: Database, ledger: Ledger, budgets: Budgets) -> None:
        self.maker = RunMaker()
        self._database, self._ledger, self._budgets = database, ledger, budgets
        self._table, self._meta = database[DELIVERIES], database[META]
        self._log_index = RunIndex(_INDEX, self._meta.scan, is_in_state=False)
        self._state_index = RunIndex(_INDEX, ledger.scan, is_in_state=True)
        self._in_log = _accounts(self._meta.scan(_ACCOUNTS, prefix_end(_ACCOUNTS)))
        self._in_state = _accounts(ledger.scan(_ACCOUNTS, prefix_end(_ACCOUNTS)))
        self._topic_bytes = sum(each.held + each.spent for each in self._in_log.values())
        self._notes = {
            key[1:].decode(): msgspec.json.decode(value, type=_Note)
            for key, value in ledger.scan(_NOTES, prefix_end(_NOTES))
        }
        self._latest: dict[str, Run] = {}
        """Each subscription's first run in the last checkpoint, which its readers are about to ask for."""
        self._chains_in_hand: deque[tuple[ChainReader, Run]] = deque(maxlen=_CHAINS_IN_HAND)
        """The most recently used chain readers, each with the run that it read last."""
        self._index_format_1()

    # Writing.

    def place(self, runs: Iterable[Run]) -> Packed:
        """Put into the state the runs that belong there, and return those for the log."""
        logged, budgets, total = [], self._budgets, self._topic_bytes
        # Only half of the topic is used, since Kafka counts its own framing too.
        room = _ALL if budgets.total is None else budgets.total // 2
        used: dict[Principal, int] = {}
        for run in runs:
            packed, principal = _encode(run), run.principal
            if (own := used.get(principal)) is None:
                account = self._in_log.get(principal)
                own = account.held + account.spent if account else 0
            size = len(packed)
            if run.chain or run.text_columns or own + size > budgets.of(principal) or total + size > room:
                self._put_in_state(run, packed)
            else:
                used[principal], total = own + size, total + size
                logged.append((run, packed))
        return logged

    def log_writes(self, logged: Packed) -> tuple[Writes, Writes]:
        """The writes for the deliveries table and for the meta table. They must be applied together."""
        runs, meta = [], []
        for run, packed in logged:
            key = run.incarnation.encode() + int_key(run.last_seq)
            runs.append((key, packed))
            meta.append(self._count_in_log(run.principal, run.written_at, key, len(packed)))
        return runs, [*meta, *(self._account_write(self._in_log, each) for each in _principals(logged))]

    def note_latest(self, logged: Packed) -> None:
        self._latest = {run.incarnation: run for run, _ in reversed(logged)}

    def rewrite(self, run: Run) -> None:
        """Replace a stored run. The new one goes into the state, and hides any copy in the log."""
        self.drop_caches()
        key = _RUNS + run.incarnation.encode() + int_key(run.last_seq)
        if self._ledger.read(key) is None:
            self._put_in_state(run, _encode(run))
        else:
            self._ledger.write(key, _encode(run))

    def drop_caches(self) -> None:
        self._latest = {}
        self._chains_in_hand.clear()

    def _put_in_state(self, run: Run, packed: bytes) -> None:
        ledger, principal = self._ledger, run.principal
        key = run.incarnation.encode() + int_key(run.last_seq)
        ledger.write(_RUNS + key, packed)
        ledger.write(*self._state_index.add(principal, run.written_at, key, len(packed), run.chain))
        self._in_state.setdefault(principal, _Account(principal)).held += len(packed)
        ledger.write(*self._account_write(self._in_state, principal))
        note = self._notes.get(run.incarnation)
        if note is None or (run.text_columns and not note.has_text):
            note = note or _Note()
            note.has_text = bool(run.text_columns)
            self._save_note(run.incarnation, note)

    def _count_in_log(
        self, principal: Principal, written_at: int, key: bytes, size: int
    ) -> tuple[bytes, bytes]:
        if (account := self._in_log.get(principal)) is None:
            account = self._in_log[principal] = _Account(principal)
        account.held += size
        self._topic_bytes += size
        return self._log_index.add(principal, written_at, key, size, 0)

    def _account_write(
        self, accounts: dict[Principal, _Account], principal: Principal
    ) -> tuple[bytes, bytes | None]:
        account, key = accounts[principal], _ACCOUNTS + principal_key(principal)
        if account.held or account.spent:
            return key, _encode(account)
        del accounts[principal]
        (self._log_index if accounts is self._in_log else self._state_index).forget(principal)
        return key, None

    def _save_note(self, incarnation: str, note: _Note) -> None:
        self._notes[incarnation] = note
        self._ledger.write(_NOTES + incarnation.encode(), _encode(note))

    # Reading.

    def run_after(self, incarnation: str, seq: int) -> Run | None:
        """The retained run that holds the next delivery, or the first one after that. Its rows are whole."""
        if (latest := self._latest.get(incarnation)) and latest.first_seq <= seq + 1 <= latest.last_seq:
            return latest
        seq = max(seq, self._floor(incarnation))
        for reader, read in self._chains_in_hand:
            if reader.incarnation == incarnation and read.first_seq <= seq + 1 <= read.last_seq:
                return read
        run = self.stored_after(incarnation, seq)
        return self._made_whole(run, max(seq, run.first_seq - 1)) if run and run.chain else run

    def outline_after(self, incarnation: str, seq: int) -> Run | None:
        """Like `run_after`, but cheaper: the deliveries of a ranking may lack their rows and sources."""
        return self.stored_after(incarnation, max(seq, self._floor(incarnation)))

    def stored_after(self, incarnation: str, seq: int) -> Run | None:
        """The next run as it is stored. It may have expired, and be kept only for the rest of its chain."""
        prefix = incarnation.encode()
        start, stop = prefix + int_key(seq + 1), prefix_end(prefix)
        found = next(self._table.scan(start, stop), None)
        if incarnation in self._notes:
            in_state = next(self._ledger.scan(_RUNS + start, _RUNS + stop), None)
            found = in_state if in_state and (found is None or in_state[0][1:] <= found[0]) else found
        return decode_run(found[1]) if found else None

    def last_seq(self, incarnation: str) -> int:
        """The seq of the incarnation's last stored delivery, or 0 if none is left."""
        places = (self._table, incarnation.encode()), (self._database[STATE], _RUNS + incarnation.encode())
        lasts = (next(table.scan(start, prefix_end(start), reverse=True), None) for table, start in places)
        return max((int_from_key(last[0][-8:]) for last in lasts if last), default=0)

    def is_over_budget(self, incarnation: str, seq: int) -> bool:
        """Whether this delivery, or a later one, expired early because of its principal's own budget."""
        note = self._notes.get(incarnation)
        return note is not None and seq <= note.over_budget

    def has_text(self, incarnation: str) -> bool:
        return incarnation in self._notes and self._notes[incarnation].has_text

    def incarnations_with_text(self) -> list[str]:
        return [incarnation for incarnation, note in self._notes.items() if note.has_text]

    def _floor(self, incarnation: str) -> int:
        return note.floor if (note := self._notes.get(incarnation)) else 0

    def _made_whole(self, run: Run, seq: int) -> Run:
        """Rebuild a chain's deliveries after `seq`. A cached reader saves applying earlier edits again."""
        in_hand, place = self._chains_in_hand, (run.incarnation, run.chain)
        usable = [
            pair for pair in in_hand if (pair[0].incarnation, pair[0].chain) == place and pair[0].seq <= seq
        ]
        if usable:
            nearest = max(usable, key=lambda pair: pair[0].seq)
            in_hand.remove(nearest)
        reader = nearest[0] if usable else ChainReader(*place)
        if reader.seq + 1 < run.first_seq:
            for _, stored in self._in_state_between(run.incarnation, reader.seq + 1, run.first_seq - 1):
                reader.skip(decode_run(stored), seq)
        reader.skip(run, seq)
        in_hand.append((reader, read := reader.read(run)))
        return read

    def _in_state_between(self, incarnation: str, first: int, last: int) -> Iterator[tuple[bytes, bytes]]:
        prefix = _RUNS + incarnation.encode()
        return self._ledger.scan(prefix + int_key(first), prefix + int_key(last + 1))

    # Expiring.

    def sizes(self) -> dict[Principal, int]:
        """The bytes that each principal has stored."""
        sizes = {principal: account.held for principal, account in self._in_log.items()}
        for principal, account in self._in_state.items():
            sizes[principal] = sizes.get(principal, 0) + account.held
        return sizes

    def size_of(self, principal: Principal) -> int:
        return sum(each[principal].held for each in (self._in_log, self._in_state) if principal in each)

    def oldest_time(self, principal: Principal) -> int | None:
        """A lower bound on when the principal's oldest run was written."""
        times = (index.oldest_time(principal) for index in self._indexes_of(principal))
        return min((time for time in times if time is not None), default=None)

    def expire(self, principal: Principal, written_before: int) -> bool:
        """Remove some of the principal's runs that are past retention. Returns whether there were any."""
        entries = self._oldest(self._indexes_of(principal), principal, written_before, _ALL)
        self._remove(principal, entries, is_early=False)
        return bool(entries)

    def expire_early(
        self, principal: Principal, excess: int, is_over_budget: bool, written_before: int | None
    ) -> int:
        """Remove some of the principal's oldest runs, to free `excess` bytes. Returns how many it freed."""
        entries = self._oldest(self._indexes_of(principal), principal, written_before or _ALL, excess)
        self._remove(principal, entries, is_early=True)
        for incarnation, last_seq in {entry.incarnation: entry.last_seq for entry in entries}.items():
            note = self._notes.get(incarnation) or _Note()
            note.floor = max(note.floor, last_seq)
            note.over_budget = note.floor if is_over_budget else note.over_budget
            self._save_note(incarnation, note)
        return sum(entry.size for entry in entries)

    def follow_owner(self, principal: Principal, written_before: int) -> bool:
        """On a standby, remove some runs that the owner has expired. Returns whether there were any.

        A standby must not write to the state. It reads each floor from there, since the changelog moves it.
        """
        entries = self._oldest([self._log_index], principal, written_before, _ALL)
        is_early = not entries
        for entry in islice(self._log_index.entries(principal), _EXPIRED_AT_ONCE) if is_early else ():
            note = self._ledger.read(_NOTES + entry.incarnation.encode())
            if note is None or msgspec.json.decode(note, type=_Note).floor < entry.last_seq:
                break
            entries.append(entry)
        self._remove(principal, entries, is_early)
        return bool(entries)

    def note_topic_trimmed(self, written_before: int) -> None:
        """Kafka drops the runs from before this time, so their principals have room in the topic again."""
        renewed = [each for each in self._in_log.values() if each.spent and each.spent_at < written_before]
        for account in renewed:
            self._topic_bytes -= account.spent
            account.spent = 0
        if renewed:
            writes = [self._account_write(self._in_log, each.principal) for each in renewed]
            self._database.write({META: writes}, sync=False)

    def forget_incarnations(self, in_use: Collection[str]) -> Iterator[None]:
        """Drop the notes of ended incarnations that have no runs left. It yields after each one."""
        for incarnation in [each for each in self._notes if each not in in_use]:
            if self.stored_after(incarnation, 0) is None:
                del self._notes[incarnation]
                self._ledger.write(_NOTES + incarnation.encode(), None)
            yield

    def _indexes_of(self, principal: Principal) -> list[RunIndex]:
        places = (self._log_index, self._in_log), (self._state_index, self._in_state)
        return [index for index, accounts in places if principal in accounts and accounts[principal].held]

    def _oldest(
        self, indexes: Sequence[RunIndex], principal: Principal, written_before: int, size: int
    ) -> list[Entry]:
        entries = []
        for entry in islice(merge(*(index.entries(principal) for index in indexes)), _EXPIRED_AT_ONCE):
            if entry.written_at >= written_before or size <= 0:
                break
            entries.append(entry)
            size -= entry.size
        return entries

    def _remove(self, principal: Principal, entries: Sequence[Entry], is_early: bool) -> None:
        if entries:
            self.drop_caches()
        if logged := [entry for entry in entries if not entry.is_in_state]:
            account, size = self._in_log[principal], sum(entry.size for entry in logged)
            account.held -= size
            if is_early:
                account.spent, account.spent_at = account.spent + size, logged[-1].written_at
            else:
                self._topic_bytes -= size
            meta: Writes = [
                *(self._log_index.remove(principal, entry) for entry in logged),
                self._account_write(self._in_log, principal),
            ]
            # If a crash undoes this, it is done again.
            self._database.write(
                {META: meta, DELIVERIES: [(each.run_key, None) for each in logged]}, sync=False
            )
        if in_state := [entry for entry in entries if entry.is_in_state]:
            self._remove_from_state(principal, in_state)
        for index in self._indexes_of(principal):
            index.find_oldest(principal)

    def _remove_from_state(self, principal: Principal, entries: Sequence[Entry]) -> None:
        ledger = self._ledger
        for entry in entries:
            ledger.write(*self._state_index.remove(principal, entry))
            if not entry.chain:
                ledger.write(_RUNS + entry.run_key, None)
        self._in_state[principal].held -= sum(entry.size for entry in entries)
        ledger.write(*self._account_write(self._in_state, principal))
        chains = {(entry.incarnation, entry.chain): entry.last_seq for entry in entries if entry.chain}
        for (incarnation, chain), last_seq in chains.items():
            following = self.stored_after(incarnation, last_seq)
            if following is None or following.chain != chain:
                self.maker.end_chain(incarnation, chain)
                for key in [key for key, _ in self._in_state_between(incarnation, chain, last_seq)]:
                    ledger.write(key, None)
            if note := self._notes.get(incarnation):
                note.floor = max(note.floor, last_seq)
                self._save_note(incarnation, note)

    # Changing the number of shards.

    def sample_runs(self) -> Iterator[Run]:
        """One stored run of each incarnation, from each place."""
        for table, prefix in ((self._table, b""), (self._database[STATE], _RUNS)):
            start = prefix
            while (found := next(table.scan(start), None)) and found[0].startswith(prefix):
                yield decode_run(found[1])
                start = found[0][:-8] + b"\xff" * 9

    def logged(self) -> Iterator[tuple[Run, bytes]]:
        return ((decode_run(packed), packed) for _, packed in self._table.scan(b""))

    def adopt(self, run: Run, packed: bytes) -> None:
        """Put a run from a log into the state, unless it has expired or is there already."""
        key = _RUNS + run.incarnation.encode() + int_key(run.last_seq)
        if run.last_seq > self._floor(run.incarnation) and self._ledger.read(key) is None:
            self._put_in_state(run, packed)

    def recount(self) -> Iterator[None]:
        """Work the state's accounts out again from its index. It yields after each run."""
        table = self._database[STATE]
        for account in self._in_state.values():
            account.held = 0
        counted, account = b"", _Account(None)
        for key, value in table.scan(_INDEX, prefix_end(_INDEX)):
            if key[:_PRINCIPAL_END] != counted:
                counted = key[:_PRINCIPAL_END]
                principal = decode_run(table.get(_RUNS + key[_TIME_END:]) or b"").principal
                account = self._in_state.setdefault(principal, _Account(principal))
            account.held += int_from_key(value[:8])
            yield
        for principal in list(self._in_state):
            self._ledger.write(*self._account_write(self._in_state, principal))

    def empty_log(self) -> None:
        """Remove all the runs in the log, with their index and accounts. After a crash, call it again."""
        self._database.clear(DELIVERIES)
        for prefix in (_INDEX, _ACCOUNTS):
            self._database.delete_range(META, prefix, prefix_end(prefix))
        self._in_log, self._topic_bytes = {}, 0
        self.drop_caches()

    def _index_format_1(self) -> None:
        """Convert format 1's single index to one for each principal. A crash on the way loses nothing."""
        principals: dict[bytes, Principal] = {}
        start, stop = _FORMAT_1_TIMES, prefix_end(_FORMAT_1_TIMES)
        while old := list(islice(self._meta.scan(start, stop), _MIGRATED_AT_ONCE)):
            writes: list[tuple[bytes, bytes | None]] = []
            for key, size in old:
                run_key, incarnation = key[9:], key[9:-8]
                if incarnation not in principals:
                    principals[incarnation] = decode_run(self._table.get(run_key) or b"").principal
                written_at = int_from_key(key[1:9])
                writes += (
                    (key, None),
                    self._count_in_log(principals[incarnation], written_at, run_key, int_from_key(size)),
                )
            writes += [self._account_write(self._in_log, each) for each in list(self._in_log)]
            self._database.write({META: writes})
            start = old[-1][0]


def _accounts(stored: Iterable[tuple[bytes, bytes]]) -> dict[Principal, _Account]:
    accounts = (msgspec.json.decode(value, type=_Account) for _, value in stored)
    return {account.principal: account for account in accounts}


def _principals(runs: Packed) -> set[Principal]:
    return {run.principal for run, _ in runs}

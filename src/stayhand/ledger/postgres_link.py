"""One connection to PostgreSQL, which runs many statements in a round trip.

Values travel beside their statement, never in its text: the server logs the text of one that fails, and `erase`
cannot reach its log.
"""

import math
import time
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import psycopg
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from stayhand.ledger.session import PATIENCE, Row
from stayhand.model.instants import SECOND

FROZEN_AFTER = 10
"""Seconds of silence in a transaction, after which a client loses its locks."""
_LIMITS = (f"lock_timeout = '{PATIENCE:.0f}s'", f"idle_in_transaction_session_timeout = '{FROZEN_AFTER}s'")
_DURABLE = "SELECT set_config('synchronous_commit', 'on', {}) WHERE current_setting('synchronous_commit') = 'off'"
# A plan that was made while a table was small must not scan it once it has grown.
_PLANNER = ("enable_seqscan = off", "jit = off")
_FOR_THE_SESSION = [*(f"SET {setting}" for setting in _LIMITS + _PLANNER), _DURABLE.format("false")]
FOR_ONE_TRANSACTION = [*(f"SET LOCAL {setting}" for setting in _LIMITS), _DURABLE.format("true")]
_GREETING = b"SELECT pg_backend_pid(), current_setting('server_encoding')"
_READING_LASTS = 1.0  # seconds
_FAILED, _ALL_ANSWERED = ExecStatus.FATAL_ERROR, ExecStatus.PIPELINE_SYNC


class Statement(NamedTuple):
    text: bytes
    values: Sequence[bytes | None] = ()
    name: bytes | None = None  # under which a direct link keeps it prepared


class Link:
    """If it leads straight to the server, it keeps its settings and prepared statements."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.connection = psycopg.connect(autocommit=True, **options)
        self.connection.pgconn.enter_pipeline_mode()
        self.spoiled = self.direct = False
        self.reading = (0, -math.inf)  # of the server's clock, and of ours just before
        self._prepared: set[bytes] = set()
        self._loader = Transformer(self.connection)

    def greet(self, may_be_direct: bool) -> None:
        # A pooler makes up the process id that it gives its clients.
        ((pid, encoding),) = self.rows(*self.run([Statement(_GREETING)]))
        if encoding not in ("UTF8", "SQL_ASCII"):  # or a call could run, and its result then fail to be stored
            self.spoiled = True
            raise psycopg.NotSupportedError(f"its encoding is {encoding}; use a database made with ENCODING 'UTF8'")
        self.direct = may_be_direct and pid == self.connection.info.backend_pid
        if self.direct:
            self.run([Statement(text.encode()) for text in _FOR_THE_SESSION])

    def run(self, statements: Sequence[Statement]) -> list[PGresult]:
        """One result for each. If one fails, the server skips the rest, and the link is of no more use."""
        pgconn = self.connection.pgconn
        self.spoiled = True  # until it is known what the server has prepared, and that no answer is left unread
        wanted = []
        for text, values, name in statements:
            if name is None:
                pgconn.send_query_params(text, values)
            else:
                if name not in self._prepared:
                    self._prepared.add(name)
                    pgconn.send_prepare(name, text)
                    wanted.append(False)
                pgconn.send_query_prepared(name, values)
            wanted.append(True)
        pgconn.pipeline_sync()
        results = self.connection.wait(self._answers(len(wanted) + 1))
        if not results or results[-1].status != _ALL_ANSWERED:
            self.connection.close()  # a server's last words may come after a commit, so they prove nothing
        for result in results:
            if result.status == _FAILED:
                raise error_from_result(result)
        if self.connection.closed:
            raise psycopg.OperationalError("the connection was lost")
        self.spoiled = False
        return list(compress(results, wanted))

    def rows(self, result: PGresult) -> list[Row]:
        if not result.ntuples:
            return []
        self._loader.set_pgresult(result)
        rows = self._loader.load_rows(0, result.ntuples, tuple)
        self._loader.set_pgresult(None)  # or an idle link would keep a large result in memory
        return rows

    def roll_back(self) -> None:
        if self.connection.pgconn.transaction_status != TransactionStatus.IDLE:
            self.run([Statement(b"ROLLBACK")])

    def reckoned_time(self) -> int | None:
        """The server's, with no round trip, if it was read lately. It errs by up to one round trip, and never early."""
        on_server, asked_at = self.reading
        since = time.monotonic() - asked_at
        return on_server + round(since * SECOND) if since < _READING_LASTS else None

    def _answers(self, count: int) -> PQGen[list[PGresult]]:
        # It reads on past an error: only then is it known whether the server is still there.
        pgconn, results = self.connection.pgconn, []
        yield from generators.send(pgconn)
        for _ in range(count):
            results += yield from generators.fetch_many(pgconn)
        return results

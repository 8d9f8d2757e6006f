"""The ledger's tables. Each entry takes the format up one version, and is never edited once released."""

from stayhand.ledger.session import Session
from stayhand.model.errors import LedgerUnavailable

_FIRST = """
CREATE TABLE {format} (version INTEGER NOT NULL);
INSERT INTO {format} VALUES (0);

CREATE TABLE {actions} (
    id {key} PRIMARY KEY,
    gate {key} NOT NULL,
    tool TEXT NOT NULL,
    tenant TEXT NOT NULL,
    account TEXT,
    run_id {key} NOT NULL,
    run_account TEXT,
    status TEXT NOT NULL,
    version INTEGER NOT NULL,
    holder TEXT,
    created_at BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    due_at BIGINT,
    lapse_at BIGINT,
    purge_at BIGINT,
    route TEXT NOT NULL,
    tier TEXT,
    code TEXT,
    arm TEXT,
    reason_code TEXT,
    policy_hash TEXT NOT NULL,
    drafted INTEGER NOT NULL,
    ran_at BIGINT,
    settled_at BIGINT,
    state TEXT NOT NULL,
    request TEXT NOT NULL,
    restore TEXT,
    result TEXT
);
CREATE INDEX {actions_by_run} ON {actions} (run_id, id);
CREATE INDEX {actions_due} ON {actions} (gate, due_at, status) WHERE due_at IS NOT NULL;
CREATE INDEX {actions_lapsing} ON {actions} (gate, lapse_at, status) WHERE lapse_at IS NOT NULL;
CREATE INDEX {actions_to_purge} ON {actions} (gate, purge_at) WHERE purge_at IS NOT NULL;
CREATE INDEX {actions_by_status} ON {actions} (status, id) WHERE status <> 'running' AND status <> 'done';

CREATE TABLE {manual} (
    id {key} PRIMARY KEY,
    gate {key} NOT NULL,
    tool TEXT NOT NULL,
    tenant TEXT NOT NULL,
    account TEXT,
    targets TEXT,
    origin TEXT NOT NULL,
    actor TEXT,
    reason_code TEXT,
    took BIGINT,
    at BIGINT NOT NULL,
    words TEXT,
    arguments TEXT
);

CREATE TABLE {marks} (
    mark {key} NOT NULL, n BIGINT NOT NULL, action_id {key} NOT NULL, PRIMARY KEY (mark, n, action_id)
) {compact};

CREATE TABLE {meters} (meter {key} PRIMARY KEY, ran TEXT NOT NULL, waiting TEXT NOT NULL) {compact};
CREATE TABLE {charges} (
    meter {key} NOT NULL, until BIGINT NOT NULL, action_id {key} NOT NULL, amount TEXT NOT NULL,
    PRIMARY KEY (meter, until, action_id)
) {compact};

CREATE TABLE {history} (
    seq {serial},
    at BIGINT NOT NULL,
    action_id {key},
    version INTEGER,
    event TEXT NOT NULL,
    actor TEXT,
    via TEXT,
    digest TEXT,
    link BIGINT,
    detail_hash TEXT,
    hash TEXT,
    detail TEXT
);
CREATE INDEX {history_by_action} ON {history} (action_id, seq);
CREATE INDEX {history_by_link} ON {history} (link, seq) {links_indexed};

CREATE TABLE {switches} (
    scope {key} NOT NULL, id {key} NOT NULL, body TEXT NOT NULL, PRIMARY KEY (scope, id)
) {compact};

CREATE TABLE {policies} (hash {key} PRIMARY KEY, version TEXT, first_used_at BIGINT NOT NULL, content TEXT NOT NULL);
CREATE TABLE {gates} (name {key} PRIMARY KEY, policy_hash TEXT NOT NULL, import_path TEXT) {compact};
CREATE TABLE {workers} (holder {key} PRIMARY KEY, gate TEXT NOT NULL, tools TEXT NOT NULL, seen_at BIGINT NOT NULL);

CREATE TABLE {outbox} (
    seq {serial},
    gate {key} NOT NULL,
    topic {key} NOT NULL,
    action_id TEXT,
    text TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts INTEGER NOT NULL,
    destination TEXT,
    error TEXT
);
CREATE INDEX {outbox_due} ON {outbox} (gate, topic, due_at);
CREATE TABLE {posts} (
    action_id {key} NOT NULL, destination {key} NOT NULL, reference TEXT NOT NULL, PRIMARY KEY (action_id, destination)
) {compact};

CREATE TABLE {users} (
    name {key} PRIMARY KEY, password_hash TEXT, role TEXT NOT NULL, tenants TEXT, created_at BIGINT NOT NULL
) {compact};
CREATE TABLE {tokens} (
    hash {key} PRIMARY KEY, purpose TEXT NOT NULL, subject {key} NOT NULL, label TEXT,
    created_at BIGINT NOT NULL, expires_at BIGINT
) {compact};
CREATE INDEX {tokens_by_subject} ON {tokens} (subject);
CREATE TABLE {throttles} (name {key} PRIMARY KEY, failures INTEGER NOT NULL, since BIGINT NOT NULL) {compact}
"""

MIGRATIONS = [_FIRST]
_TABLES = {text.split()[0] for migration in MIGRATIONS for text in migration.split("CREATE TABLE")[1:]}


def version(session: Session) -> int:
    found = int(session.query("SELECT version FROM {format}")[0][0]) if session.has_table("format") else 0
    if found > len(MIGRATIONS):
        raise LedgerUnavailable(
            f"the ledger has format {found}, and this stayhand knows only up to {len(MIGRATIONS)}; upgrade it"
        )
    return found


def forget_actions(session: Session) -> None:
    """Leave only what a gate wrote when it started. For a ledger in memory, this is quicker than a new one."""
    for table in _TABLES - {"{format}", "{gates}", "{policies}"}:
        session.write(f"DELETE FROM {table}")


def migrate(session: Session) -> None:
    """All or nothing, under the lock that excludes every writer, so several processes may start at once."""
    for migration in MIGRATIONS[version(session) :]:
        for statement in migration.split(";"):
            session.write(statement)
        session.write("UPDATE {format} SET version = version + 1")

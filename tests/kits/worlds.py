"""Files and tables to act on, and pictures of them that owe nothing to the kits' own code."""

import enum
import os
import stat
from datetime import datetime
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from stayhand.kits.rows import Provenance, SoftDelete

UNATTENDED = {"policy": "test@1", "tools": {"*": {"bulk": 1000}}}
ASKS = {"policy": "test@1", "tools": {"*": {"route": "approve"}}}


def picture(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in [os.path.join(folder, name) for name in folders + files]:
            mode = os.lstat(path).st_mode
            found[os.path.relpath(path, root)] = (mode, os.readlink(path) if stat.S_ISLNK(mode) else None)
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, root)] = (mode, file.read())
    return found


def plant(root):
    (root / "docs/deep/empty").mkdir(parents=True)
    (root / "notes.txt").write_bytes(b"one\ntwo\nthree\n")
    (root / "docs/windows.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\nthree")
    (root / "docs/latin.txt").write_bytes(b"caf\xe9 one\ntwo\n")
    (root / "docs/deep/image.bin").write_bytes(bytes(range(256)) * 8)
    (root / "run.sh").write_bytes(b"echo one\n")
    (root / "run.sh").chmod(0o751)
    (root / "docs/deep").chmod(0o750)
    (root / "link").symlink_to("notes.txt")
    (root / "docs/dangling").symlink_to("nowhere")
    return root


def undo(gate, operator, outcome):
    operator.undo(outcome.id)
    gate.work()
    return gate.outcome(outcome.id)


class Base(DeclarativeBase):
    pass


class Plan(enum.Enum):
    free = 1
    paid = 2


class Customer(SoftDelete, Provenance, Base):
    __tablename__ = "customers"
    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    name: Mapped[str] = mapped_column(sa.String(20), unique=True)
    plan: Mapped[Plan]
    balance: Mapped[Decimal | None] = mapped_column(sa.Numeric(10, 2))
    score: Mapped[float | None]
    seen: Mapped[datetime | None]
    extra = mapped_column(sa.JSON)
    photo: Mapped[bytes | None]
    updated_at: Mapped[datetime | None] = mapped_column(onupdate=sa.func.now())


class Seat(SoftDelete, Base):
    __tablename__ = "seats"
    team: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    holder: Mapped[str | None]
    customer: Mapped[int | None] = mapped_column(sa.ForeignKey("customers.id"))


def fill(engine, customers=8):
    """By plain SQL, in spellings that SQLAlchemy's types would not give back."""
    Base.metadata.drop_all(engine)
    Base.metadata.create_all(engine)
    extras = ["NULL", "'null'", """'{"a" :  [1.0]}'"""]
    rows = [
        f"({n}, '{'other' if n % 4 == 0 else 'acme'}', 'c{n}', 'free', {n}.125, 0.1, '2020-01-02 03:04:05', "
        f"{extras[n % 3]}, 'pic', 'import')"
        for n in range(1, customers + 1)
    ]
    columns = "id, tenant, name, plan, balance, score, seen, extra, photo, origin"
    sql(engine, f"INSERT INTO customers ({columns}) VALUES {', '.join(rows)}")
    sql(engine, "INSERT INTO seats (team, number) VALUES ('a', 1), ('a', 2), ('b', 1), ('b', 2)")


def sql(engine, statement):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def dump(engine):
    what = "*" if engine.dialect.name == "sqlite" else "t::text"
    return [sorted(map(repr, sql(engine, f"SELECT {what} FROM {table} t"))) for table in ("customers", "seats")]

"""A PostgreSQL of the tests' own, in a temporary folder, on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.waiting import eventually


def find_program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return str(debian[-1]) if debian else found


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def unprivileged():
    """Options for `subprocess`: PostgreSQL and PgBouncer refuse to run as root."""
    return {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}


def private_folder():
    folder = Path(tempfile.mkdtemp(prefix="stayhand-test-"))
    if unprivileged():
        shutil.chown(folder, "nobody")
    return folder


class PostgresServer:
    def __init__(self):
        self.folder, self.port = private_folder(), free_port()
        self.data = self.folder / "data"
        self._run("initdb", "-D", self.data, "-U", "stayhand", "--auth=trust", "--no-sync", "-E", "UTF8")
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n")
            settings.write("unix_socket_directories = ''\nmax_connections = 200\n")
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://stayhand@127.0.0.1:{self.port}/{database}"

    def execute(self, sql):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(sql)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def start(self):
        self._run("pg_ctl", "-D", self.data, "-l", self.folder / "log", "-w", "start")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "-D", self.data, "-m", mode, "-w", "stop")

    def remove(self):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [find_program(program), *map(str, arguments)]
        subprocess.run(command, check=True, cwd=self.folder, capture_output=True, **unprivileged())


def deadlocks(url):
    """How many the server has broken in that database. A session reports its own when it ends."""
    import psycopg

    others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'stayhand'"
    with psycopg.connect(url, autocommit=True) as connection:
        eventually(lambda: not connection.execute(others).fetchall())
        counter = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
        return connection.execute(counter).fetchone()[0]


@contextmanager
def pgbouncer(program, server, database):
    """The URL of a pooler in transaction mode, whose few server connections take turns."""
    folder, port = private_folder(), free_port()
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n{database} = host=127.0.0.1 port={server.port} user=stayhand\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )

    def listening():
        assert process.poll() is None, "PgBouncer did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, **unprivileged()) as process:
        try:
            eventually(listening)
            yield f"postgresql://stayhand@127.0.0.1:{port}/{database}"
        finally:
            process.kill()
            shutil.rmtree(folder)

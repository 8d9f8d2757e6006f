"""A simulated crash: from one moment on, a gate can neither read nor write its ledger, and so cannot tidy up."""

from contextlib import contextmanager


class Crash(BaseException):
    pass


class Life:
    def __init__(self, gate):
        self.died = None
        self.commits_left, self.moment = None, None
        driver = gate.ledger.driver
        self._writing, self._reading = driver.writing, driver.reading
        driver.writing, driver.reading = self._write, self._read
        gate._core.keeper.start = lambda: None  # its thread would make runs unrepeatable

    def die(self, when):
        self.died = self.died or when
        raise Crash

    @contextmanager
    def _write(self, lock):
        self._check()
        with self._writing(lock) as session:
            yield session
            fatal = self.commits_left == 0
            if fatal and self.moment == "before":
                self.die("before a commit")
        if fatal:
            self.die("after a commit")
        if self.commits_left:
            self.commits_left -= 1

    def _read(self, **options):
        self._check()
        return self._reading(**options)

    def _check(self):
        if self.died:
            raise Crash

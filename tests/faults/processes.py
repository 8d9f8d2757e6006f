"""Real processes, forked from one that has already done the imports."""

import multiprocessing
import traceback

FORK = multiprocessing.get_context("fork")
PATIENCE = 120


class Child:
    """Runs `function(*arguments)`. Leaving its `with` block kills it, if it is still there."""

    def __init__(self, function, *arguments):
        self._answers, sender = FORK.Pipe(duplex=False)

        def run():
            try:
                sender.send((function(*arguments), None))
            except BaseException:
                sender.send((None, traceback.format_exc()))

        self._process = FORK.Process(target=run)
        self._process.start()
        self.pid = self._process.pid
        sender.close()

    def result(self):
        """What it returned. Raises `EOFError` if it was killed first."""
        assert self._answers.poll(PATIENCE), "the child process hangs"
        try:
            value, failure = self._answers.recv()
        finally:
            self._process.join(PATIENCE)
        assert failure is None, f"the child process failed:\n{failure}"
        return value

    @property
    def exit_code(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self._process.join()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._answers.close()


def in_a_child(function, *arguments):
    with Child(function, *arguments) as child:
        return child.result()


def race(function, count=8):
    """The results of `function(number, together)` in each of `count` processes. `together()` waits for them all."""
    barrier = FORK.Barrier(count)

    def run(number):
        try:
            return function(number, lambda: barrier.wait(PATIENCE))
        except BaseException:
            barrier.abort()
            raise

    children, results, failures = [Child(run, number) for number in range(count)], [], []
    for child in children:
        with child:
            try:
                results.append(child.result())
            except AssertionError as failure:
                failures.append(str(failure))
    assert not failures, min(failures, key=lambda text: "BrokenBarrierError" in text)
    return results

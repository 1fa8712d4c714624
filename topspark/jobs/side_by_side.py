"""Two long jobs at once, which report as one and stop together."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from threading import Event, Lock

from topspark.progress import Progress

Job = Callable[[Progress], None]


def side_by_side(first: Job, second: Job, progress: Progress) -> None:
    """Run `first` on this thread and `second` on another. They take turns at `progress`.

    `second` begins at the first report. By then `first` has checked its input and compiled its
    kernel, where Ctrl-C can stop it. If either job fails, the other stops at its next report.
    """
    turn, stopping = Lock(), Event()
    started: list[Future[None]] = []

    def report_second(stage: str, done: int, total: int) -> None:
        if stopping.is_set():
            raise CancelledError
        with turn:
            progress(stage, done, total)

    def report_first(stage: str, done: int, total: int) -> None:
        with turn:
            progress(stage, done, total)
        if second_run().done():
            second_run().result()

    def second_run() -> Future[None]:
        if not started:
            started.append(pool.submit(second, report_second))
        return started[0]

    with ThreadPoolExecutor(1) as pool:
        try:
            first(report_first)
            second_run().result()
        finally:
            stopping.set()

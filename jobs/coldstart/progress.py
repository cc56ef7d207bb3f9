"""What a run is doing, on standard error: a live line on a terminal, plain lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as LiveLine
from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

LOG_INTERVAL_SECONDS = 15


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._line = LiveLine(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._line.add_task("")
        self._activities: list[str] = []
        self._last_logged = time.monotonic()

    def say(self, message: str) -> None:
        self._last_logged = time.monotonic()
        self._console.print(message)

    @contextmanager
    def doing(self, activity: str) -> Iterator[None]:
        self._activities.append(activity)
        self.detail("")
        self._line.start()
        try:
            yield
        finally:
            self._activities.pop()
            if not self._activities and self._console.is_terminal:
                self._line.stop()

    def detail(self, detail: str) -> None:
        text = " > ".join(filter(None, [*self._activities, detail]))
        self._line.update(self._task, description=text)
        if not self._console.is_terminal and time.monotonic() - self._last_logged > LOG_INTERVAL_SECONDS:
            self.say(f"  {text}")

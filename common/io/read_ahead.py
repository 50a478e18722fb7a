"""Reading the next cases while the present one is in use."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import loky

from .. import command_line, ranks
from .sites import Site

_MOST_THREADS, _MOST_PROCESSES = 4, 16


def worker_pool(count: int, threads: int, timeout: int | None = None) -> loky.ProcessPoolExecutor:
    environment = {"OMP_NUM_THREADS": str(threads)}
    return loky.ProcessPoolExecutor(count, timeout=timeout, initializer=command_line.tune_process, env=environment)


def read_ahead[Item](readers: Iterable[Callable[[], Item]], in_processes: bool = False) -> Iterator[Item]:
    """Each reader's result in order, with only a few in memory at a time.

    Args:
        in_processes: for decoders that hold Python's lock. The readers must pickle, and starting takes seconds.
    """
    cores = loky.cpu_count()
    if in_processes and cores > 1:
        pool, depth = worker_pool(workers := min(cores, _MOST_PROCESSES), threads=1, timeout=60), 2 * workers
    else:
        pool = ThreadPoolExecutor(depth := min(cores, _MOST_THREADS))
    waiting: deque[Future[Item]] = deque()
    with pool:
        for reader in readers:
            waiting.append(pool.submit(reader))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def evenly_spaced[Item](items: Sequence[Item], limit: int) -> Sequence[Item]:
    return items[:: max(1, -(-len(items) // limit))]


class CaseSource[Item](ABC):
    """Cases that are listed at once, and read as they are needed."""

    site: Site

    @abstractmethod
    def list_readers(self) -> Sequence[Callable[[], Item]]: ...

    def needs_processes(self) -> bool:
        return False

    @cached_property
    def readers(self) -> Sequence[Callable[[], Item]]:
        return self.list_readers()

    def own_readers(self, limit: int | None = None) -> Sequence[Callable[[], Item]]:
        """This rank's share. Past `limit` cases, evenly spaced ones stand in."""
        readers = evenly_spaced(self.readers, limit) if limit else self.readers
        return readers[ranks.share(len(readers))]

    def __len__(self) -> int:
        return len(self.readers)

    def __iter__(self) -> Iterator[Item]:
        return read_ahead(self.readers, self.needs_processes())

import threading
import time
from threading import Event

import pytest

from pvmap.common.threads import SerialExecutor, TwoThreads, read_ahead


def test_reading_ahead_keeps_the_order_and_raises_a_fault_in_its_place():
    def items():
        yield from range(10)
        raise OSError("cut")

    read = []
    with pytest.raises(OSError, match="cut"):
        read.extend(read_ahead(items()))
    assert read == list(range(10))


def test_reading_stays_only_a_little_ahead():
    items = iter(range(1000))
    reader = read_ahead(items, 3)
    next(reader)
    reader.close()
    assert next(items) == 4


def test_a_serial_executor_lets_the_caller_run_ahead_and_keeps_the_order():
    executor, gate, done = SerialExecutor("test", backlog=5), Event(), []
    executor.add(gate.wait)
    for number in range(3):
        executor.add(lambda number=number: done.append(number))
    assert not done
    gate.set()
    executor.wait()
    assert done == [0, 1, 2]


def test_nothing_runs_after_a_failure():
    executor, gate, done = SerialExecutor("test", backlog=5), Event(), []
    for job in (gate.wait, lambda: 1 / 0, lambda: done.append(1)):
        executor.add(job)
    gate.set()
    while not executor.is_idle:  # or closing would cancel the last job, whatever came before it
        time.sleep(0.001)
    with pytest.raises(ZeroDivisionError):
        executor.wait()
    executor.close()
    assert not done


def test_two_threads_share_the_calls_and_keep_their_names_and_order():
    both = threading.Barrier(2, timeout=20)  # no call returns unless another is under way

    def doubled(number):
        both.wait()
        return 2 * number

    results = TwoThreads().starmap(doubled, {name: (ord(name),) for name in "dcba"})
    assert list(results.items()) == [(name, 2 * ord(name)) for name in "dcba"]
    with pytest.raises(ZeroDivisionError):
        TwoThreads().starmap(divmod, {number: (1, number) for number in range(-5, 5)})

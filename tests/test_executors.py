import os
import socket
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from foldreg.errors import InputError
from foldreg.executors import open_executor
from foldreg.executors.threads import shares_of, thread_mapper


@pytest.fixture(params=["inline", "threads", "cluster"])
def executor(request):
    scheduler = request.getfixturevalue("cluster").address if request.param == "cluster" else None
    with open_executor(scheduler, workers=1 if request.param == "inline" else 3) as opened:
        yield opened


def test_tasks_get_shared_and_plain_values_as_they_were_given(executor):
    table = executor.share(np.arange(10) ** 2)
    found = executor.each(lambda table, call: (table[call[1]], call), range(10), lambda k: (table, (abs, k)))
    assert dict(found) == {k: (k * k, (abs, k)) for k in range(10)}
    assert executor.submit(lambda start, values: start + values.sum(), 1, values=table).result() == 286
    assert list(executor.map(pow, [2, 3], [3, 2])) == [8, 9]


def test_error_of_a_task_reaches_the_caller(executor):
    def refuse(name):
        raise InputError(f"{name}: too few points")

    with pytest.raises(InputError, match="scan: too few"):
        list(executor.each(refuse, ["scan"], lambda name: [name]))


def test_arguments_are_made_only_as_they_are_due(executor):
    made = []
    next(executor.each(abs, range(1000), lambda k: made.append(k) or [k]))
    assert len(made) == executor.backlog() < 10


def test_one_worker_is_the_calling_thread():
    with open_executor(workers=1) as executor:
        assert executor.submit(threading.get_ident).result() == threading.get_ident()


def test_shared_value_outlives_a_killed_worker(cluster):
    def look_up(table, index):
        time.sleep(0.02)
        return table[index], os.getpid()

    found = {}
    with open_executor(cluster.address) as executor:
        tables = [np.arange(40) + 100 * k for k in range(4)]
        assert executor.share(tables[0]) is executor.share(tables[0])
        for index, result in executor.each(look_up, range(40), lambda k: (executor.share(tables[k % 4]), k)):
            found[index] = result
            if len(found) == 12:
                cluster.kill_worker()
    assert [found[k][0] for k in range(40)] == [k + 100 * (k % 4) for k in range(40)]
    assert len({process for _, process in found.values()} - {os.getpid()}) == 2


def test_cluster_of_the_tests_is_private_and_sees_no_data(cluster, tmp_path):
    (tmp_path / "scan").write_text("")
    with open_executor(cluster.address) as executor, pytest.raises(FileNotFoundError):
        executor.submit(Path.read_text, tmp_path / "scan").result()
    processes = [psutil.Process(), *(psutil.Process(worker.pid) for worker in cluster.workers)]
    listening = {link.laddr.ip for own in processes for link in own.net_connections() if link.status == "LISTEN"}
    assert listening == {"127.0.0.1"}


def test_worker_with_other_code_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("foldreg.executors.cluster.code_fingerprint", lambda: "older")
    with open_executor(cluster.address) as executor, pytest.raises(InputError, match="another version"):
        executor.submit(abs, 1).result()


def test_machine_that_lacks_the_package_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("foldreg.executors.cluster._PROBE", "import foldreg.absent")
    with pytest.raises(InputError, match="install foldreg"), open_executor(cluster.address):
        pass


@pytest.mark.parametrize("listens", [False, True])
def test_address_that_does_not_answer_is_named(monkeypatch, listens):
    monkeypatch.setattr("foldreg.executors.cluster.SECONDS_TO_ANSWER", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address}.*no Dask scheduler"), open_executor(address):
            pass


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_mapped_call_may_use_the_mapper_itself(threads):
    with thread_mapper(threads) as mapper:
        sums = mapper(lambda count: sum(mapper(abs, range(count))), range(20))
        assert list(sums) == [sum(range(count)) for count in range(20)]


def test_the_mapper_raises_the_first_error_in_order_and_keeps_to_its_threads():
    used = set()

    def fail(number):
        used.add(threading.get_ident())
        time.sleep(0.02 * (number == 0))
        raise ValueError(number)

    with thread_mapper(2) as mapper, pytest.raises(ValueError, match="0"):
        list(mapper(fail, range(8)))
    assert len(used) <= 2


@pytest.mark.parametrize("count", [0, 9, 20, 83])
def test_shares_cover_each_row_once(count):
    assert [row for share in shares_of(count, 10) for row in range(count)[share]] == list(range(count))

import os
import stat
from contextlib import suppress

import pytest
from redis import RedisError

from regal_backend.jobs.private_redis import socket_path
from regal_backend.jobs.queue import Channel, Jobs, LeaseLostError, connect_redis
from regal_backend.jobs.supervisor import Supervisor
from regal_backend.settings import Settings
from support import eventually, require


@pytest.fixture(params=["redis-server", "fakeredis"])
def redis(request, tmp_path, monkeypatch):
    if request.param == "fakeredis":
        monkeypatch.setenv("PATH", "")
    else:
        require("redis-server", "valkey-server")
    monkeypatch.setenv("MODEL_DIR", str(tmp_path))
    with Supervisor(Settings.load(), workers=False):
        yield connect_redis(Settings.load(), timeout=5)


@pytest.fixture
def jobs(redis):
    return Jobs(redis, Channel.ROUND)


def drain(jobs, work):
    """Take jobs as a worker does. Returns how many there were."""
    count = 0
    while len(jobs.queue):
        jobs.run(jobs.queue.fetch_job(jobs.queue.pop_job_id()).args[1], work)
        count += 1
    return count


def test_a_burst_is_one_job_and_events_during_it_cause_one_more(jobs):
    rounds = []

    def work(check_lease):
        rounds.append(1)
        for _ in range(20 if len(rounds) == 1 else 0):
            jobs.request(7)
        return False

    tickets = [jobs.request(7) for _ in range(100)]
    assert not jobs.has_served(7, tickets[0])
    assert (drain(jobs, work), len(rounds)) == (2, 2)
    assert jobs.has_served(7, tickets[-1])
    assert not jobs.is_dirty(7)


def test_a_second_worker_leaves_a_leased_project_and_no_event_is_lost(jobs):
    calls = []

    def work(check_lease):
        calls.append("first")
        if len(calls) == 1:
            jobs.request(7)
            drain(jobs, lambda check_lease: calls.append("second"))
        return False

    jobs.request(7)
    drain(jobs, work)
    assert calls == ["first", "first"]


def test_a_worker_that_lost_its_lease_is_stopped_and_the_round_repeated(jobs, redis):
    outcomes = []

    def work(check_lease):
        if not outcomes:
            redis.delete("regal:round:7:lease")
        try:
            check_lease()
        except LeaseLostError:
            outcomes.append("lost")
            raise
        outcomes.append("served")
        return False

    jobs.request(7)
    drain(jobs, work)
    assert outcomes == ["lost", "served"]


def test_the_private_redis_is_for_its_user_alone_and_ends_with_its_owner(tmp_path, monkeypatch):
    require("redis-server", "valkey-server")
    monkeypatch.setenv("MODEL_DIR", str(tmp_path))
    redis = connect_redis(Settings.load(), timeout=1)

    def process_id():
        with suppress(RedisError):
            return redis.info()["process_id"]

    with Supervisor(Settings.load(), workers=False):
        assert redis.info()["tcp_port"] == 0
        assert stat.S_IMODE(socket_path(tmp_path.resolve()).parent.stat().st_mode) == 0o700
        first = process_id()
        os.kill(first, 9)
        eventually(lambda: process_id() not in (None, first))
    assert process_id() is None

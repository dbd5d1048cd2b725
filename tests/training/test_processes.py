"""Real processes, real signals."""

import json
import random
import resource
import signal
import time

import pytest

from tests.helpers import (
    assert_cli_error,
    assert_same_state,
    find_free_port,
    run_command,
    start_command,
    wait_for_process,
)
from tfgan_zoo import load, run


def get_saved_step(workdir):
    return max((int(p.stem[5:]) for p in workdir.glob("checkpoints/step_*.npz")), default=-1)


def wait_for_step(process, workdir, step):
    deadline = time.monotonic() + 200
    while get_saved_step(workdir) < step:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_resume_after_signals_and_kills_is_exact(tmp_path, small_settings, kills):
    settings = small_settings | {
        "variant": "mcgan",
        "steps": 600 * (kills + 2),
        "checkpoint_seconds": 0,
    }
    workdir, rng = tmp_path / "interrupted", random.Random(0)
    for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGKILL] * kills:
        before = get_saved_step(workdir)
        process = start_command("train", workdir=workdir, **settings)
        if number == signal.SIGKILL and rng.random() < 0.3:
            time.sleep(rng.uniform(0, 6))  # Somewhere in the start-up.
        else:
            wait_for_step(process, workdir, max(before, 0) + 1)
            time.sleep(rng.uniform(0, 0.4))
        process.send_signal(number)
        result = wait_for_process(process)
        assert get_saved_step(workdir) >= before
        if number != signal.SIGKILL:
            assert result.returncode == 128 + number
            assert f"saved at step {get_saved_step(workdir):,}" in result.stderr
    run(workdir, **settings)
    run(tmp_path / "whole", **settings)
    assert_same_state(workdir, tmp_path / "whole")
    steps = [json.loads(line)["step"] for line in (workdir / "metrics.jsonl").open()]
    assert steps == sorted(set(steps))


def test_second_process_is_rejected_and_a_full_disk_loses_nothing(tmp_path, small_settings):
    settings = small_settings | {"workdir": tmp_path, "steps": 10**6, "checkpoint_seconds": 0}
    first = start_command("train", **settings)
    wait_for_step(first, tmp_path, 1)
    assert_cli_error(run_command("train", **settings), "another process")
    resource.prlimit(first.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert_cli_error(wait_for_process(first), "checkpoints", "too large")
    assert load(tmp_path).metadata.training["steps"] == get_saved_step(tmp_path)


def test_two_workers_resume_after_a_worker_failure(tmp_path, small_settings):
    def start_workers(steps):
        cluster = {"worker": [f"127.0.0.1:{find_free_port()}" for _ in range(2)]}
        tasks = [{"cluster": cluster, "task": {"type": "worker", "index": i}} for i in (0, 1)]
        settings = small_settings | {"variant": "mcgan", "steps": steps, "checkpoint_seconds": 0}
        return [
            start_command(
                "train", workdir=tmp_path, env={"TF_CONFIG": json.dumps(task)}, **settings
            )
            for task in tasks
        ]

    chief, other = start_workers(10**6)
    try:
        wait_for_step(chief, tmp_path, 2)
    finally:
        other.kill()
        wait_for_process(other)
        result = wait_for_process(chief)
    assert_cli_error(result, "lost a worker")
    reached = get_saved_step(tmp_path)
    results = list(map(wait_for_process, start_workers(reached + 5)))
    assert [result.returncode for result in results] == [0, 0]
    assert f"Resuming from step {reached:,}" in results[0].stderr
    assert results[1].stdout == ""
    assert load(tmp_path).metadata.training["steps"] == reached + 5
    assert len(list((tmp_path / "tensorboard").iterdir())) == 2

import os

import jax
import numpy as np
import pytest

from kinlocus.kernels import device
from kinlocus.mixed.sampler import compiled, hmc

SECRET = np.float32([1234.5677, 8765.4321, 2468.1357])


@pytest.fixture
def traces(monkeypatch, tmp_path):
    """The sampler becomes a sum, which compiles quickly, and is kept in `tmp_path`. Lists each time it is traced."""
    seen = []
    monkeypatch.setattr(hmc, "advance", lambda values, unused: seen.append(values.shape) or (values + 1, values.sum()))
    monkeypatch.setattr(compiled, "folder", lambda: tmp_path)
    yield seen
    forget()


def forget():
    compiled._machine_code.cache_clear()
    compiled._jitted.cache_clear()


def in_a_new_process(values=SECRET, place="core"):
    forget()
    with device.running_on(place):
        moved, total = compiled.advance(place, values, np.zeros((0, 2), np.float32))
    assert np.array_equal(moved, values + 1) and total == pytest.approx(values.sum())


def test_a_program_is_kept_for_other_data_of_its_shape_and_holds_no_data(traces, tmp_path):
    settings, environment = dict(jax.config.values), dict(os.environ)
    in_a_new_process()
    in_a_new_process(-SECRET)
    (file,) = tmp_path.iterdir()
    assert not any(value.tobytes() in file.read_bytes() for value in SECRET)
    for _ in range(2):
        in_a_new_process(SECRET[:2], "cpu")
    assert traces == [(3,), (2,)]
    assert (jax.config.values, os.environ) == (settings, environment)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda code: code[:-1], lambda code: code[:-1] + b"?"])
def test_a_damaged_file_is_replaced(traces, tmp_path, damage):
    in_a_new_process()
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    in_a_new_process()
    in_a_new_process()
    assert len(traces) == 2


def test_another_processor_version_or_setting_gets_its_own_and_the_oldest_goes(traces, tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "_MOST_FILES", 2)
    in_a_new_process()
    (first,) = tmp_path.iterdir()
    os.utime(first, (0, 0))
    with jax.threefry_partitionable(False):
        in_a_new_process()
    monkeypatch.setattr(compiled, "_SURROUNDINGS", ("another", *compiled._SURROUNDINGS[1:]))
    in_a_new_process()
    assert len(traces) == 3 and len(list(tmp_path.iterdir())) == 2 and not first.exists()


def test_it_runs_where_nothing_can_be_written(traces, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(compiled, "folder", lambda: tmp_path / "file")
    in_a_new_process()
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_it_runs_under_a_jax_that_cannot_load_programs(traces, tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "_run", lambda _: None)
    compiled._loaded.cache_clear()
    in_a_new_process()
    compiled._loaded.cache_clear()
    assert len(traces) == 1 and not list(tmp_path.iterdir())


def test_threads_hold_a_core_each_and_hand_it_on():
    def current():
        return jax.device_put(0).device.client

    with device.placed_on("core"):
        first = current()
        with device.placed_on("core"):
            assert current() is not first
    with device.placed_on("core"):
        assert current() is first

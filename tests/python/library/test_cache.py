"""The automatic cache of engines, and the timing cache."""

import os
import re
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import strop
from toy_models import assert_matches_oracle, careless_names, classifier, limit_file_size, noise

FEEDS = {"x": noise(1, 8, 8, 8)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STROP_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / f"user-{os.geteuid()}"


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "m.onnx")


@pytest.fixture
def story(capfd):
    """Loads a model, and gives the log."""

    def load(model, **options):
        capfd.readouterr()
        strop.load(model, verbose=True, **options)
        return capfd.readouterr().err

    return load


def is_hit(log):
    return "Taking the engine from" in log


def layers_timed(log):
    return int(re.search(r"Tactics: (\d+) timed", log)[1])


def test_the_second_load_takes_the_first_ones_engine_and_disturbs_nothing(model, story, folder):
    first = strop.load(model)
    expected = first.run(FEEDS)["y"]
    assert is_hit(story(model))
    np.testing.assert_array_equal(strop.load(model).run(FEEDS)["y"], expected)
    np.testing.assert_array_equal(first.run(FEEDS)["y"], expected)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize(
    "options",
    [
        {"threads": 3},
        {"shapes": {"x": (1, 8, 4, 4)}},
        {"outputs": ["inner"]},
        {"tune": False},
        {"workspace_limit": 0},
    ],
    ids=str,
)
def test_other_options_get_another_engine(model, story, options):
    story(model, threads=1)
    assert not is_hit(story(model, **{"threads": 1, **options}))


def test_with_the_cache_off_nothing_is_written(model, folder):
    strop.load(model, cache=False)
    assert not folder.parent.exists()


@pytest.mark.parametrize("external", [False, True])
def test_a_model_replaced_under_the_same_name_and_date_is_built_again(tmp_path, external):
    for seed in (0, 5):
        (tmp_path / "weights").unlink(missing_ok=True)
        model = classifier(tmp_path / "m.onnx", seed=seed, save_as_external_data=external, location="weights")
        for path in [model, *tmp_path.glob("weights")]:
            os.utime(path, (1e9, 1e9))
        assert_matches_oracle(strop.load(model), model, FEEDS)


def test_a_cached_engine_still_takes_inputs_that_disagree_about_a_name(tmp_path):
    model = careless_names(tmp_path / "m.onnx")
    for _ in range(2):
        assert strop.load(model).run({"a": [1.0], "b": [2.0, 3.0]})["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:100], lambda content: content[::-1], bytes.swapcase],
)
def test_a_corrupt_cache_is_mended(model, story, folder, damage):
    story(model)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert_matches_oracle(strop.load(model), model, FEEDS)
    assert is_hit(story(model))
    assert layers_timed(story(model, tune_budget=99)) == 0


def test_a_cache_that_cannot_be_made_fails_nothing(model, folder):
    folder.parent.write_text("a file, where a folder should be")
    assert_matches_oracle(strop.load(model), model, FEEDS)


def test_a_folder_that_others_can_write_to_is_not_trusted(model, story, folder):
    story(model)
    folder.chmod(0o777)
    assert not is_hit(story(model))


def test_a_full_cache_fails_nothing(model, command, folder):
    assert command("run", model, **limit_file_size(10)).stdout.startswith("y: float32 1x256")
    assert list(folder.iterdir()) == []


def test_a_build_killed_while_writing_leaves_only_litter_that_clear_removes(model, command, story, folder):
    command("run", model, status=-signal.SIGXFSZ, **limit_file_size(50_000, fatal=True))
    assert "an unfinished write" in command("cache", "list").stdout
    assert not is_hit(story(model))
    command("cache", "clear")
    assert list(folder.iterdir()) == []


def test_eight_racing_builders_all_succeed_and_leave_one_engine(model, command, story, folder, tmp_path):
    np.save(tmp_path / "x.npy", FEEDS["x"])

    def run(index):
        command("run", model, "--input", tmp_path / "x.npy", "--save", tmp_path / str(index))
        return np.load(tmp_path / str(index) / "output_0.npy")

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(run, range(8)))
    np.testing.assert_allclose(results, [strop.load(model, cache=False).run(FEEDS)["y"]] * 8, atol=1e-4)
    assert sorted(path.suffix for path in folder.iterdir()) == [".engine", ".timings"]
    assert is_hit(story(model))


def test_the_least_recently_used_goes_first(tmp_path, story, folder, monkeypatch):
    a, b, c = (classifier(tmp_path / f"{seed}.onnx", classes=3000, seed=seed) for seed in range(3))
    story(a, tune=False)
    (size,) = (path.stat().st_size for path in folder.iterdir())
    monkeypatch.setenv("STROP_CACHE_MB", str(round(2.5 * size / 1e6)))
    hits = [is_hit(story(model, tune=False)) for model in (b, a, c, a, c, b)]
    assert hits == [False, True, False, True, True, False]


def test_eviction_and_clearing_spare_what_is_not_strops(model, command, folder, monkeypatch):
    strop.load(model).save(folder / "mine.engine")
    assert "the engine of m.onnx" in command("cache", "list").stdout
    (folder / "strop-notes.timings").write_text("mine")
    (folder / f"strop-{'0' * 32}.engine").symlink_to(model)
    (folder.parent / f"strop-{'1' * 32}.engine").write_text("mine")
    everything = set(folder.parent.rglob("*"))
    entries = {path for path in folder.glob("strop-????????????????*") if not path.is_symlink()}

    command("cache", "clear")
    assert set(folder.parent.rglob("*")) == everything - entries
    monkeypatch.setenv("STROP_CACHE_MB", "0")
    strop.load(model)
    assert set(folder.parent.rglob("*")) == everything - entries


def test_timings_are_shared_between_models_but_not_thread_counts(model, story, tmp_path):
    assert layers_timed(story(model, threads=1)) > 0
    twin = classifier(tmp_path / "twin.onnx", seed=9)
    log = story(twin, threads=1)
    assert not is_hit(log)
    assert layers_timed(log) == 0
    assert layers_timed(story(twin, threads=2)) > 0


def test_timings_can_be_carried_in_a_file(model, story, tmp_path):
    story(model)
    assert layers_timed(story(model, timing_cache=tmp_path / "timings")) > 0
    assert layers_timed(story(model, timing_cache=tmp_path / "timings", cache=False)) == 0


def test_another_tools_timing_cache_is_left_alone(model, tmp_path):
    (tmp_path / "timings").write_bytes(b"\x01\x02 someone else's")
    with pytest.raises(strop.Error, match="not one of Strop's timing caches"):
        strop.load(model, timing_cache=tmp_path / "timings")
    assert (tmp_path / "timings").read_bytes() == b"\x01\x02 someone else's"

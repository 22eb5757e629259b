"""`show` and `compare`."""

import re

import numpy as np
import pytest
from scipy import stats

import zslbench
from support import NEAREST, Given, Prototypes, make_data, run, write_xlsa17
from zslbench.metrics.estimate import Estimate
from zslbench.metrics.ranks import Ranks
from zslbench.reports.interval import half_width
from zslbench.results.record import Record
from zslbench.results.store import Store

NOISY = NEAREST.replace("        self.map =", "        s = s + torch.randn_like(s)\n        self.map =")


@pytest.fixture
def rivals(project):
    for seed, name in enumerate("AB"):
        write_xlsa17(project / name, make_data(seed, unseen=12, noise=1))
    (project / "noisy.py").write_text(NOISY.replace("class Nearest", "class Noisy"))
    return "nearest.py,noisy.py"


def over_classes(values):
    return Estimate.mean_of(np.asarray(values, float), np.arange(len(values)))


def test_over_seeds_alone_it_is_the_paired_t_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 5))
    interval = stats.ttest_rel(a, b).confidence_interval()
    found = half_width([over_classes([gap] * 9) for gap in a - b])
    assert found == pytest.approx((interval.high - interval.low) / 2)


def test_over_classes_alone_it_is_the_paired_t_interval_too():
    a, b = np.random.default_rng(0).normal(size=(2, 8))
    interval = stats.ttest_rel(a, b).confidence_interval()
    assert half_width([over_classes(a) - over_classes(b)]) == pytest.approx(
        (interval.high - interval.low) / 2
    )


def test_one_gap_on_every_class_is_no_certainty():
    assert half_width([over_classes([10] * 6)] * 2) == pytest.approx(5)


@pytest.mark.parametrize(("seed_spread", "class_spread"), [(2, 1), (0.2, 8), (2, 8)])
def test_the_interval_covers_the_truth_about_95_times_in_100(seed_spread, class_spread):
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        gaps = seed_spread * random.normal(size=(5, 1)) + class_spread * random.normal(size=10)
        gaps += random.normal(size=gaps.shape)
        covered += abs(gaps.mean()) <= half_width([over_classes(of_seed) for of_seed in gaps])
    assert 182 <= covered <= 198


@pytest.mark.parametrize("metric", ["H", "ausuc", "hit@2"])
def test_a_figures_variance_is_that_of_fresh_draws_of_classes(metric):
    random, labels, seen = np.random.default_rng(0), np.arange(40).repeat(10), np.arange(40) < 25

    def figure():
        scores = random.normal(size=(400, 40)) + np.eye(40)[labels] * random.uniform(1, 5, size=40)
        return zslbench.Result(Ranks.of(scores, labels, seen), labels, labels).metric(metric)

    figures = [figure() for _ in range(300)]
    stated = np.mean([found.influence @ found.influence for found in figures])
    assert stated == pytest.approx(np.var(figures), rel=0.2)


def test_no_verdict_without_the_variance_over_classes(rivals, project, cli):
    first, *_ = run(rivals, "gzsl", "A", seeds="0-1")
    assert "no verdict" not in cli("compare nearest noisy").stdout
    (project / "results" / f"{first['id']}.h5").unlink()
    found = zslbench.compare("nearest", "noisy")
    assert set(found["verdict"]) == {"no verdict"}
    assert found["low"].isna().all()


def test_methods_without_randomness_get_an_interval_over_classes(rivals):
    for penalty in (0.1, 30):
        run("nearest.py", "gzsl", "A", seeds="0-1", settings={"penalty": penalty})
    found = zslbench.compare(*zslbench.leaderboard()["run"])
    assert (found["high"] - found["low"] > 0.5).all()


def test_the_classes_add_up_to_the_records_figures(rivals, project):
    for row in run("nearest.py", "zsl,retrieval,gzsl", "A"):
        (arrays,) = Store(project / "results").details(Record.model_validate(row))
        seen, top1 = arrays["classes/seen"], arrays.get("classes/top1")
        if row["protocol"] == "gzsl":
            assert (top1[seen].mean(), top1[~seen].mean()) == pytest.approx((row["s"], row["u"]))
            assert np.trapezoid(*arrays["curve"].T[::-1]) / 100 == pytest.approx(row["ausuc"], abs=0.5)
        else:
            metric = "hit@5" if row["protocol"] == "zsl" else "map"
            assert arrays[f"classes/{metric}"].mean() == pytest.approx(row[metric])


def test_compare_pairs_the_shared_seeds_on_every_shared_board(rivals, cli):
    runs = zslbench.run(rivals, "lifelong-gzsl,retrieval", "A,B", seeds="0-3", progress=False)
    run("nearest.py", dataset="A,B", seeds=9)
    found = zslbench.compare("nearest", "Noisy").set_index(["protocol", "dataset", "metric"])
    balance, means = found.loc["lifelong-gzsl", "A,B", "H"], runs.groupby("method")["H"].mean()
    assert balance["difference"] == pytest.approx(means["Nearest"] - means["Noisy"])
    assert 0 < balance["low"] < balance["difference"] < balance["high"]
    assert (balance["seeds"], balance["over"]) == (4, "seeds, classes")
    assert found.loc[("lifelong-gzsl", "A,B", "ausuc"), "over"] == "seeds, classes"
    assert found.loc[("retrieval", "B", "map"), "over"] == "seeds, classes"
    assert re.search(r"H +B is higher", cli("compare noisy.py nearest.py").stdout)
    assert set(zslbench.compare("noisy", "noisy")[["difference", "low", "high"]].to_numpy().flat) == {0}


def test_compare_never_picks_among_settings(rivals, cli):
    first, _ = run(rivals, "zsl", "A")
    run("nearest.py", "zsl", "A", settings={"penalty": 9})
    run(Prototypes, "zsl", "B")
    assert "Give an ID or a label" in cli("compare nearest noisy", code=1).stderr
    assert cli(f"compare {first['id'][:8]} noisy --json").data[0]["a"] == "Nearest"
    assert set(zslbench.compare("Nearest (penalty=9.0)", "noisy")["over"]) == {"classes"}
    assert "share no board" in cli("compare prototypes noisy", code=1).stderr
    assert "Did you mean 'Noisy'" in cli("compare nearest nosy", code=1).stderr


def test_show_has_settings_stages_and_classes(rivals, project, cli):
    first, _ = run("noisy.py", dataset="A,B", seeds="0-1", settings={"penalty": 2})
    text = cli(f"show {first['id'][:6]}").stdout
    assert re.search(r"penalty +2.0 +set", text)
    matrix = [[f"{own['H']:.1f}" for own in stage["scores"].values()] for stage in first["stages"]]
    assert re.search(rf"A +{matrix[0][0]} *\nB +{matrix[1][0]} +{matrix[1][1]}", text)
    assert len(re.findall(r"kind\d+ +unseen +15", text)) == 24
    assert cli(f"show results/{first['id']}.json").stdout == cli("show noisy --seed 0").stdout == text
    assert f"Others: {first['id'][:8]}" in cli("show noisy").stdout
    (project / "results" / f"{first['id']}.h5").write_text("damaged")
    result = cli(f"show {first['id']}")
    assert "penalty" in result.stdout
    assert f"{first['id']}.h5: it is damaged" in result.stderr


def test_show_gives_the_published_figure_and_what_differs(cli):
    (record,) = run("lzsl-kd", dataset=Given("cub", make_data()), preset="small", settings={"epochs": 9})
    text = cli("show lzsl-kd").stdout
    assert re.search(rf"CUB +H +40.11 +{record['H']:.1f}", text)
    for difference in (
        "is not the published files",
        "its tasks are not APY",
        "preset is small",
        "it sets epochs=9",
    ):
        assert difference in text

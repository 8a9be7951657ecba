"""Settings that do nothing, and runs that mean nothing."""

import pytest

from sagsin_cosim import run
from sagsin_cosim.core.errors import InputError
from sagsin_cosim.learning.tasks.base import Chance
from sagsin_cosim.results.reports.comparison.sweep_report import sweep_page
from sagsin_cosim.results.reports.headline import headline

TWO = {"a": {}, "b": {}}
BUOY = {"trains": False, "aggregates": True}
LOAD = {"video": {"rate": "1kbps", "stop_s": 1}}


@pytest.mark.parametrize(
    ("overrides", "nodes", "warning"),
    [
        ("selection=round_robin", TWO, "selection=round_robin has no effect"),
        ("selection=round_robin federation=buffered federation.size=2", TWO, "selection=round_robin has no effect"),
        ("selection=proportional_fair selection.ratio=0.9", TWO, "selection=proportional_fair has no effect"),
        ("selection=contact_aware", TWO, "selection=contact_aware has no effect"),
        ("selection.ratio=0.5 selection.warmup_rounds=2", TWO, "within selection.warmup_rounds"),
        ("aggregation.staleness_exponent=1", TWO, "staleness_exponent has no effect"),
        ("", {"a": {"link": {"loss": 0.1}}}, "network=analytic leaves out loss on to-a."),
        ("", {"a": {"link": {"loss": 0.1, "outages_s": [[0, 5]]}}}, "network=analytic leaves out loss on to-a."),
        ("", {"a": {"link": {"traffic": LOAD}}}, "leaves out competing traffic on to-a."),
        ("", {"hub": {"trains": False}, "a": {"via": "hub"}, "b": {"via": "hub"}}, "leaves out sharing on to-hub."),
        ("transport=tcp", TWO, "leaves out the transport on to-a, to-b."),
        ("federation.loss_tolerant=true", TWO, "loss_tolerant has no effect under network=analytic"),
        (
            "network=ns3 federation.loss_tolerant=true",
            {"a": {"link": {"rate": "1Mbps", "transport": "tcp"}}, "b": {}},
            "loss_tolerant has no effect on to-a",
        ),
        ("network=ns3", {"a": {"link": {"queue_discipline": "red"}}}, "queue_discipline have no effect on to-a"),
        ("federation.compute_s=1", {"a": {"compute_s": 100}}, "a.compute_s has no effect beside federation.compute_s"),
        ("federation.compute_s=1", {"a": {"compute_s": None, "flop_per_s": 9}}, "a.flop_per_s has no effect beside"),
        ("train.adapt_lr=0.5", TWO, "no effect without train.adapt_steps"),
        ("federation=hierarchical", {"a": {"aggregates": True}, "b": {}}, "a aggregated no update but their own"),
        ("federation=hierarchical", {"buoy": BUOY, "b": {}}, "federation=hierarchical had no effect"),
        ("federation.deadline_s=3", {"a": {}, "b": {"link": {"rate": "128bps"}}}, "never got an update from b: none"),
        ("selection=round_robin selection.ratio=0.3", TWO | {"c": {}}, "never got an update from c: they never began"),
    ],
)
def test_the_summary_says_so(toy, overrides, nodes, warning):
    (said,) = toy("rounds=2", *overrides.split(), **nodes).summary["warnings"]
    assert warning in said


@pytest.mark.parametrize(
    "overrides",
    [
        "selection=random",
        "selection=round_robin selection.ratio=0.5",
        "selection=contact_aware federation=buffered federation.size=2",
    ],
)
def test_settings_that_take_effect_get_no_warning(toy, overrides):
    assert toy("rounds=2", *overrides.split(), **TWO).summary["warnings"] == []


@pytest.mark.parametrize(
    ("mode", "nodes"),
    [
        ("sync", {"hub": {"trains": False}, "a": {"via": "hub"}, "b": {}}),
        ("hierarchical", {"hub": BUOY, "a": {"via": "hub"}, "b": {"via": "hub"}}),
    ],
)
def test_a_link_that_carries_one_transfer_at_a_time_is_not_shared(toy, mode, nodes):
    assert toy("rounds=2", f"federation={mode}", **nodes).summary["warnings"] == []


def test_an_accuracy_just_above_chance_is_said_to_be_within_its_error(toy_clients, configure, no_report, tmp_path):
    # Two standard errors are 2 × √(0.36 × 0.64 ÷ 150) = 7.8%.
    learner = toy_clients([[85.4]], [1])
    learner.chance, learner.notes = Chance(0.36, "guessing"), {"test_samples": 150}
    (said,) = run(configure("scenario.clients=1", "rounds=1"), tmp_path).summary["warnings"]
    assert "42.7% is within two standard errors of the 36.0%" in said


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("scenario.nodes.island.kind=ground", "no link has island among its ends"),
        ("scenario.links.access.transport=tcp federation.loss_tolerant=true", "every link has transport: tcp"),
    ],
)
def test_a_run_that_could_mean_nothing_is_refused_before_any_work(configure, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run(configure(*overrides.split()), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("lr", "at_chance"), [(1e-9, True), (0.1, False)])
def test_a_model_that_ends_at_chance_says_so_in_the_summary_and_the_report(configure, tmp_path, lr, at_chance):
    result = run(configure("rounds=1", "train.epochs=1", f"train.lr={lr}", "model.hidden=[8]"), tmp_path)
    sentence = "the 10.0% that always naming the commonest class scores on the 1,000 test samples"
    assert any(sentence in warning for warning in result.summary["warnings"]) == at_chance
    assert (sentence in (tmp_path / "report.html").read_text()) == at_chance


@pytest.mark.parametrize("secure", [False, True])
def test_a_seeded_epsilon_is_marked_wherever_it_is_shown(configure, tmp_path, secure):

    private = "privacy=user", f"privacy.secure={secure or 'null'}", "rounds=2", "partition.samples=20"
    result = run(configure(*private), tmp_path / "run")
    comparison = sweep_page(tmp_path)
    shown = [
        headline(result.summary)["Largest ε"],
        *comparison.items[0].shown["Largest ε"],
        " ".join(comparison.notes),
    ]
    assert ["simulated" in text for text in shown] == [not secure] * 3
    assert ("largest ε (simulated)" in (result.path / "report.html").read_text()) != secure
    flags = (
        result.summary["epsilon_simulated"],
        *result.clients.epsilon_simulated,
        *comparison.items[0].data.epsilon_simulated,
    )
    assert set(flags) == {not secure}

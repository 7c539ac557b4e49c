import pytest

from fleetwarden.config.fleet_file import parse_fleet
from fleetwarden.decide.alerts import SIGNS, review
from fleetwarden.decide.shortage import CAUSES
from fleetwarden.model.failure import Cause
from fleetwarden.model.notification import NotifierState
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from tests.rig import MINUTE, START, scale_set_id


def fleet(name, scale_set="web"):
    pool = f"{{resource: {scale_set_id(scale_set)}, instances: {{min: 1, max: 4}}}}"
    return parse_fleet(f"pools: {{{name}: {pool}}}", "fleet.yaml")


FLEETS = {"web": fleet("web"), "renamed": fleet("renamed"), "other": fleet("other", "other")}
PINNED = Reason(code="at_maximum", text="", alert=True)
MINUTES = {
    "x": ("web", {"reasons": [PINNED]}),
    ".": ("web", {}),
    "?": ("web", {"size": None}),
    "l": ("web", {"reasons": [Reason(code="read_later", text="")]}),
    "r": ("renamed", {"reasons": [PINNED]}),
    "-": ("other", {}),
}


def follow(minutes):
    state = NotifierState()
    for minute, mark in enumerate(minutes):
        (name, fields), now = MINUTES[mark], START + minute * MINUTE
        report = PoolReport(at=now, pool=name, mode="active", **{"size": 4} | fields)
        state = review(state, FLEETS[name], {name: report}, now)
    return state


@pytest.mark.parametrize(
    ("minutes", "told"),
    [
        pytest.param("..xxx" + "." * 30, [2, 15], id="once each"),
        pytest.param("x........." * 9, [0], id="a flicker"),
        pytest.param(("x" + "." * 19) * 9 + "." * 50, [0, 11, 20, 221], id="a slow flicker"),
        pytest.param(("x" + "." * 79) * 2, [0, 11, 80, 91], id="two apart"),
        pytest.param("x....." + "?" * 20 + "." * 11, [0, 36], id="unreadable"),
        pytest.param("x." + "l" * 20 + ".", [0, 22], id="put off"),
        pytest.param("x" + "r" * 20, [0], id="renamed"),
        pytest.param("x" + "-" * 20, [0, 11], id="taken out of fleet.yaml"),
    ],
)
def test_the_minutes_at_which_people_are_told(minutes, told):
    outbox = follow(minutes).outbox
    assert [(each.at - START) // MINUTE for each in outbox] == told
    assert [each.status for each in outbox] == (["started", "ended"] * 2)[: len(told)]


def test_what_ended_long_ago_is_forgotten():
    assert follow("x" + "." * 75).episodes == {}


@pytest.fixture(scope="module")
def sources(pytestconfig):
    package = pytestconfig.rootpath / "shared/fleetwarden"
    files = [
        path for part in ("decide", "cloud", "engine") for path in package.glob(f"{part}/**/*.py")
    ]
    files = [path for path in files if path.parent.name != "queries"]  # They make no pass.
    return [path.read_text() for path in files if path.name not in ("alerts.py", "shortage.py")]


def test_every_sign_is_a_reason_that_is_given(sources):
    signs = {code for each in SIGNS.values() for code in each.shown_by | each.hidden_by}
    composed = {f"backoff_{cause}" for cause in Cause}
    named = {*signs, *CAUSES} - composed
    assert {code for code in named if not any(f'"{code}"' in t for t in sources)} == {"shortage"}

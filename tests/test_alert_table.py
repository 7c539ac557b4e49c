"""Every alert says what to do, from one table, and has an entry in the runbook."""

import ast
import re
import shlex

import pytest
from typer.main import get_command

from fleetwarden.cli import make_app
from fleetwarden.decide.alerts import SIGNS
from fleetwarden.model.alerts import ACTIONS, response_to
from fleetwarden.model.failure import Cause

ACTION_OF = {code: action for each in ACTIONS.values() for code, action in each.items()}
NEVER_BACK_OFF = {Cause.CHANGED, Cause.PREEMPTED}


def codes_that_can_alert(source):
    for node in ast.walk(ast.parse(source)):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if name.endswith(("Reason", "Remark", ".say", "about")):
            first = int(name.endswith((".say", "about")))
            given = dict(zip(("code", "text", "alert"), node.args[first:], strict=False))
            given |= {keyword.arg: keyword.value for keyword in node.keywords}
        elif isinstance(node, ast.Return) and len(getattr(node.value, "elts", ())) == 3:
            given = dict(zip(("code", "text", "alert"), node.value.elts, strict=True))
        else:
            continue
        can_alert = "alert" in given and ast.unparse(given["alert"]) != "False"
        if can_alert and isinstance(code := getattr(given.get("code"), "value", None), str):
            yield code


def test_the_table_has_every_code_that_can_alert_and_no_other(pytestconfig):
    paths = (pytestconfig.rootpath / "shared/fleetwarden").rglob("*.py")
    giving = [text for path in paths if re.search("alert=|Remark\\(", text := path.read_text())]
    alerting = {code for text in giving for code in codes_that_can_alert(text)}
    alerting |= {f"backoff_{cause}" for cause in set(Cause) - NEVER_BACK_OFF}
    assert alerting == ACTION_OF.keys()


def test_each_code_is_explained_under_its_entry_in_the_runbook(pytestconfig):
    _, *entries = re.split(r"(?m)^## ", (pytestconfig.rootpath / "docs/runbook.md").read_text())
    by_anchor = {text.partition("\n")[0].lower().replace(" ", "-"): text for text in entries}
    missing = [
        (anchor, code)
        for anchor, codes in ACTIONS.items()
        for code in codes
        if f"`{code}`" not in by_anchor.get(anchor, "")
    ]
    assert missing == []


@pytest.mark.parametrize("alert", SIGNS)
def test_a_notification_links_to_the_same_entry_as_its_reasons(alert):
    assert SIGNS[alert].shown_by <= ACTIONS[alert.replace("_", "-")].keys()


def test_each_command_that_an_action_gives_can_be_parsed():
    commands = get_command(make_app()).commands
    given = {
        command
        for code in ACTION_OF
        for command in re.findall(r"`fleetwarden (.+?)`", response_to(code, "web").action)
    }
    assert "send resume web --only rollout" in given
    for name, *arguments in map(shlex.split, given):
        commands[name].make_context(name, arguments)


def test_a_code_of_another_release_links_to_the_whole_runbook():
    assert response_to("unheard_of", "web", "https://wiki/runbook").link == "https://wiki/runbook"

import ast
from datetime import timedelta

from fleetwarden.engine.queries.explain import WAITS
from fleetwarden.engine.queries.history import read_history
from fleetwarden.engine.queries.status import read_status
from fleetwarden.model.units import DAY
from fleetwarden.report import wording
from fleetwarden.sim import Fault
from fleetwarden.store import journal
from tests.rig import MINUTE, START, load

NOT_WAITS = {
    *("evicted", "fallback", "not_warm", "shortage", "warm", "zone_outage_ended"),
    *("acknowledged", "azure_repairs_suspended", "bad_config", "bounds", "bounds_only"),
    *("cancel_unanswered", "deallocated", "default_size", "disabled_by_others", "drain_left"),
    *("drain_refused", "drain_timed_out", "error", "fixed_size", "forecast", "forecast_learning"),
    *("forecast_set_aside", "forecast_unused", "forecast_waiting", "grow", "health_unknown"),
    *("jobs_blocked", "journal_damaged", "lower", "mass_failure_ended", "minimum", "never_joined"),
    *("nodes_unmatched", "rollout", "rollout_baked", "rollout_done", "rollout_left_to_azure"),
    *("rollout_resumed", "rollout_unwatched"),
    *("no_estimate", "no_kubernetes", "no_pass", "no_reply", "no_such_instance", "not_journaled"),
    *("not_recorded", "notice", "notice_doubted", "operation_failed", "operation_lost"),
    *("outside_change", "overdue", "own_maximum", "passed_over", "poll_denied", "pool_floor"),
    *("quota_reached", "refused", "remove", "repair", "repair_given_up", "request"),
    *("request_ended", "rule", "rule_fires", "rule_step", "rules_disagree", "saturated"),
    *("saved_nodes", "schedule", "schedule_ahead", "set_aside", "shared_instance", "signal"),
    *("signal_idle", "sizing_failing", "start_held", "state_lost", "state_rebuilding"),
    *("journal_begins", "lists_missing", "name_reused", "only_named"),
    *("agent_quiet", "clock_ahead", "clock_went_back", "drain_called_off"),
    *("state_rebuilt", "steady", "steer", "stopped_by_others", "taken_as_it_was"),
    *(
        "agents_disabled",
        "bounds_unknown",
        "cluster_unread",
        "short_time_to_live",
        "standby_running",
    ),
}


async def explained(rig, minute=None):
    at = None if minute is None else START + (minute + 1) * MINUTE - timedelta.resolution
    return (await read_history(rig.engine, "web", None, at)).explanation


def waits(found):
    return [(wait.reason.code, (wait.since - START) // MINUTE) for wait in found.waits]


async def test_the_change_that_led_to_a_size_and_each_wait_since(rig):
    web = rig.add(4, needs=5.9, policy={"scale_in": {"after": "1h"}})
    await rig.run(4)
    web.resize(9)
    web.demand = load(3)
    await rig.run(8)

    then = await explained(rig, 2)
    assert (then.decision.size, then.last_pass, then.notes) == (6, START + 2 * MINUTE, ())
    assert wording.change(then.change) == "2026-03-03 12:00 UTC, at 4: add 2"
    assert waits(then) == [("operation_running", 1)]

    now = await explained(rig)
    assert (now.decision.size, now.change.ours, now.change.before.size) == (9, False, 6)
    assert "from 6 to 9 by an outside write" in wording.causes(now.change)[0].text
    delayed = [each for each in await rig.journal() if each.reasons[0].code == "scale_in_delay"]
    assert [(wait.reason.code, wait.since) for wait in now.waits] == [
        ("scale_in_delay", delayed[0].at)
    ]
    assert delayed[0].at < now.decision.at


async def test_a_refused_write_is_no_change(rig):
    rig.add(4, needs=6)
    rig.azure.faults.append(Fault("PATCH", status=409, code="Conflict"))
    await rig.once()
    found = await explained(rig)
    assert (found.change, found.decision.failed) == (None, True)


async def test_each_instances_wait_has_its_own_start(rig):
    repair = {"grace": "0s", "unhealthy_for": "1h"}
    web = rig.add(8, health_extension=True, policy={"repair": repair})
    for instance in "0", "1":
        await rig.run(1)
        web.break_vm(instance)
        await rig.run(2)
    first, second = waits(await explained(rig))
    assert (first[0], second[1] - first[1]) == (second[0], 3)


async def test_a_quiet_pass_is_told_from_no_pass(rig):
    rig.add(4, needs=3.5)
    await rig.run(6)
    rig.azure.advance(120 * MINUTE)
    await rig.run(1)
    assert len(await rig.journal()) == 1
    quiet, dead, early = [await explained(rig, minute) for minute in (5, 60, -1)]
    assert (quiet.notes, quiet.last_pass) == ((), START + 5 * MINUTE)
    assert [each.text for each in dead.notes] == [
        "no pass is recorded at 2026-03-03 13:00 UTC; the last was at 2026-03-03 12:05 UTC"
    ]
    assert (early.decision, early.notes[0].code) == (None, "no_pass")


async def test_a_quiet_pool_is_explained_after_its_first_decision_is_pruned(rig):
    rig.add(4, policy={"signals": []})
    await rig.run(1)
    rig.azure.advance(DAY)
    await rig.run(3)
    await rig.engine.context.store.journal.prune(START + DAY)
    found = await explained(rig, 1442)
    assert (found.decision.size, found.notes) == (4, ())


async def test_a_change_that_the_journal_missed_is_owned_up_to(rig, monkeypatch):
    web = rig.add(4, policy={"signals": []})
    await rig.run(1)
    monkeypatch.setattr(journal, "DAY_LIMIT", 0)
    web.resize(6)
    await rig.run(4)
    found = await explained(rig, 2)
    assert [note.code for note in found.notes] == ["not_journaled"]
    assert wording.figures_from(found) == " (figures from 2026-03-03 12:00 UTC)"


async def test_a_damaged_line_that_may_hold_the_decision_is_named(rig):
    rig.add(4, needs=6)
    await rig.run(3)
    (file,) = rig.state.glob("journal/web*/*.jsonl")
    whole = file.read_text()
    file.write_text(whole[:-30])
    found = await read_history(rig.engine, "web", None, None)
    (note,) = found.explanation.notes
    assert (note.code, file.name in note.text, found.notes) == ("journal_damaged", True, (note,))

    file.write_text("{\n" + whole)
    assert (await explained(rig)).notes == ()
    file.write_text("{")
    assert [each.code for each in (await explained(rig, 0)).notes] == ["no_pass", "journal_damaged"]


def codes_in(file):
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Call(func=ast.Name("Reason" | "Remark")):
                given = [*node.args[:1], *(k.value for k in node.keywords if k.arg == "code")]
            case ast.Call(func=ast.Name("_about" | "about") | ast.Attribute(attr="say")):
                given = node.args[1:2]
            case ast.FunctionDef(name="_request" | "describe_pauses"):  # Each pairs code and text.
                given = [each.elts[0] for each in ast.walk(node) if isinstance(each, ast.Tuple)]
            case _:
                continue
        for code in given:
            choices = (code.body, code.orelse) if isinstance(code, ast.IfExp) else (code,)
            yield from (each.value for each in choices if isinstance(each, ast.Constant))


def test_every_reason_code_is_classed_as_a_wait_or_not(pytestconfig):
    package = pytestconfig.rootpath / "shared/fleetwarden"
    files = (
        file for part in ("decide", "cloud", "engine") for file in (package / part).rglob("*.py")
    )
    codes = {code for file in files for code in codes_in(file)}
    assert codes - WAITS == NOT_WAITS, "add a new code to reason.WAITS, or else to NOT_WAITS"
    assert all(code.startswith("backoff_") for code in WAITS - codes)


async def test_status_tells_of_a_pause_of_all_repair(rig):
    rig.add(4)
    await rig.ask("pause", None, only="repair")
    (note,) = (await read_status(rig.engine, None, 0)).notes
    assert (note.code, note.text[:30]) == ("repair_paused", "repair of every pool is paused")

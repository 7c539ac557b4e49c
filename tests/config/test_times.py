from datetime import UTC, datetime

import pytest

from fleetwarden.config.times import BadTime, parse_at

NOW = datetime(2026, 3, 4, 3, 20, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2026-03-03T16:08:00Z", "2026-03-03 16:08:59.999999"),
        (" 2026-03-03 16:08 utc ", "2026-03-03 16:08:59.999999"),
        ("2026-03-03T18:08:02+02:00", "2026-03-03 16:08:02"),
        ("1772554082000", "2026-03-03 16:08:02"),
        ("3:20", "2026-03-04 03:20:59.999999"),
        ("03:21", "2026-03-03 03:21:59.999999"),
        ("22:00:05-05:00", "2026-03-04 03:00:05"),
    ],
)
def test_a_time_as_someone_would_type_it(text, meant):
    assert parse_at(text, "--at", NOW) == datetime.fromisoformat(f"{meant}Z")


@pytest.mark.parametrize("text", ["", "noon", "1:", "25:00", "1608", "0001-01-01T00:00+01:00"])
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(BadTime, match="--at takes a time such as"):
        parse_at(text, "--at", NOW)

from gateway.coordination.summaries import summarize


def test_a_thread_is_summed_up_in_its_own_lines():
    brief = summarize(
        [
            "Hi Blue,\n\nThe login test fails on CI.\nIt began on Monday.\n\n- the token expires early\n\n"
            "```\n- [ ] code\nTODO: code\n```\n> TODO: quoted\n\n- [ ] Fix the clock\n- [ ] Add a test\n-- \nTODO: sig",
            "Thanks!\n\n## Next steps\n1. Deploy to staging\n\nDecision: we keep JWT.\n* [x] fix the clock.\n"
            "Please review the patch.",
        ]
    )
    assert brief.key_points == ["The login test fails on CI.", "the token expires early", "Decision: we keep JWT."]
    assert brief.action_items == ["Add a test", "Deploy to staging", "Please review the patch."]
    assert brief.open_checkboxes == ["Add a test"]


def test_a_long_thread_keeps_its_decisions_and_its_latest_points():
    points = summarize(["Decision: use SQLite", *(f"Update {number}" for number in range(100)), "x" * 1000]).key_points
    assert (len(points), points[0], points[-2]) == (12, "Decision: use SQLite", "Update 99")
    assert len(points[-1]) == 301

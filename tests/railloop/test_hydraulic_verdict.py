def test_a_broken_rule_fails_the_run_unless_it_is_expected(simulate):
    slow = {"policy": "greedy", "plant__valve_close_s": 0.2, "duration_s": 5}
    run = simulate("hydraulic", **slow)
    assert run.metrics["rule_violations"] > 0
    assert any(line.startswith("rule_violations is") for line in run.summary["unmet"])
    expect = {"rule_violations": None, "outcome": run.summary["outcome"], "allow": ["load_dropped"]}
    allowed = simulate("hydraulic", **slow, expect=expect)
    assert allowed.summary["unmet"] == []

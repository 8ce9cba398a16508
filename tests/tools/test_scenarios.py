from xml.etree import ElementTree

import pytest

from railloop.scenarios import assert_scenario


def write_scenarios(folder):
    (folder / "scenarios").mkdir()
    (folder / "scenarios/estop.yaml").write_text(
        "orders: [{at_s: 6, kind: estop}]\nexpect: {outcome: safe_stop}"
    )
    (folder / "scenarios/<tight>.yaml").write_text("expect: {curve_max_y_mm: 0.001}")


def test_each_scenario_is_a_junit_case(railloop, tmp_path):
    write_scenarios(tmp_path)
    names = ["scenarios/estop.yaml", "scenarios/<tight>.yaml", "steering-oval"]
    assert "1 passed, 2 failed" in railloop("scenarios", *names, "--junit", "out.xml", status=2).stdout
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case.get("name") for case in suite] == names
    assert "curve_max_y_mm" in suite[1].find("failure").get("message")
    assert "never end" in suite[2].find("error").get("message")
    assert "--force" in railloop("scenarios", names[0], "--junit", "out.xml", status=2).stderr
    assert railloop("scenarios", *names[:2], "--json", status=1)["passed"] == 1


def test_a_scenario_that_tests_nothing_fails(tmp_path):
    (tmp_path / "law.py").write_text("class Bad:\n    def __call__(self, inputs): return 1 / 0")
    with pytest.raises(AssertionError, match=r"the fallback took over .*ZeroDivisionError"):
        assert_scenario("steering-scale", {"policy": f"{tmp_path}/law.py:Bad"})
    with pytest.raises(AssertionError, match="curve_max_y_mm is"):
        assert_scenario("steering-scale", {"expect.curve_max_y_mm": 0.001})
    with pytest.raises(AssertionError, match=r"faults\.0 never happened"):
        assert_scenario("steering-scale", {"faults": [{"at_s": 300, "device": "policy", "kind": "nan"}]})
    assert "fallback" in assert_scenario(
        "steering-scale", {"faults": [{"at_s": 3, "device": "policy", "kind": "nan"}]}
    )

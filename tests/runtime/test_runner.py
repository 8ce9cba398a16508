from railloop.runtime.core.loop import Order


def test_the_duration_ends_a_jog_that_nobody_lets_go_of(simulate):
    def jog(run):
        run.ticker.orders.extend([Order("jog", 1.0), Order("start")])  # the start is refused

    run = simulate(policy="lqg", duration_s=1, simulation__start_speed_m_per_s=0, prepare=jog)
    assert run["true_speed_m_per_s"].max() > 0.05
    assert abs(run["true_speed_m_per_s"][-1]) < 0.01
    assert run.summary["ticks"] < 400

"""Which curriculum helps the toss, under which reward."""

from tutee.figures import Figure, Page, Table, Text
from tutee.studies import Study

REWARDS = ("dense", "sparse", "source")
CURRICULA = ("none", "stages", "automatic", "mixed")

SOURCE = """The source trains a modified Pusher for 36.87 million steps, in three fixed stages, under a gravity of \
0.5 m/s², and publishes no success rate. This task is a new model under Earth's gravity, so step counts cannot be \
compared. The reward "source" is its formula; "dense", our default, adds a term for the landing point. The \
curriculum "stages" is its own; "automatic" and "mixed" (all levels at once) are the two that it proposes. Under \
the sparse reward, easy levels also bring the goal nearer to the arm."""


def study(settings: Study) -> Page:
    variants = {f"{reward}, {plan}": {"reward": reward, "curriculum": plan} for reward in REWARDS for plan in CURRICULA}
    budget = {"steps": 8192, "episodes": 50} if settings.quick else {"steps": 600_000, "evaluate_every": 40_000}
    sweep = settings.sweep("runs", "toss", seeds=5, variants=variants, **budget)
    rows = [[reward, *(sweep.estimate(f"{reward}, {plan}", "success") for plan in CURRICULA)] for reward in REWARDS]
    shown = "success" if settings.quick else "evaluation success"
    curves: list[Figure] = [
        sweep.curves(shown, f"The {reward} reward", [f"{reward}, {plan}" for plan in CURRICULA]) for reward in REWARDS
    ]
    summary = Table("Success by reward and curriculum", ["reward", *CURRICULA], rows, sweep.table().caption)
    sections: dict[str, list[Figure]] = {
        "Results": [summary, Text("Against the source", SOURCE)],
        "Learning": [*curves, sweep.spread("success")],
        "Runs": [sweep.seeds()],
    }
    return Page(
        "Tossing: curricula and rewards",
        f"PPO for {budget['steps']:,} steps, scored at full difficulty.",
        sections,
    )

"""``tutee eval``."""

from collections.abc import Sequence

import tutee
from tutee.cli.opening import OWN_POLICY, add_policy_flag, open_run
from tutee.cli.parsing import Parser, clean_output, print_json
from tutee.errors import RunError


def run(arguments: Sequence[str]) -> None:
    parser = Parser("eval", "RUN [--episodes N] [--seed N] [--json] [task settings]")
    parser.add_argument("--episodes", metavar="N", help="how many (default: as in the closing evaluation)")
    parser.add_argument("--seed", metavar="N", help="which episodes (default: the run's seed)")
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    add_policy_flag(parser)
    with clean_output(arguments):
        opened, given = open_run(parser, arguments)
        wants_json = given.pop("json", False)
        policy = given.pop(OWN_POLICY, None)
        evaluation = tutee.evaluate(opened, policy, **given) if policy else opened.evaluate(**given)
    if wants_json:
        print_json(evaluation.summary())
    else:
        print(evaluation)
    if evaluation.failure:
        raise RunError(evaluation.failure)

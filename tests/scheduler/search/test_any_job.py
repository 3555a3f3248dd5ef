from itertools import product
from random import Random

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from farm.words import Outcome, Status
from scheduler.proof.rule import Verdict
from scheduler.search.state import Bisection
from tests.scheduler.search.scripted import Scripted


def odd_job(seed):
    """Any mix of fixtures, rules, causes, failures and edits, some of which do clear harm."""
    dice = Random(seed)
    splits = dice.choice([1, 1, 2, 3, 7, 60]), dice.choice([0, 1, 2, 5, 60]), dice.choice([0, 0, 2])
    noise, flakiness, digits = dice.choice([0, 0, 0.05, 0.5]), dice.choice([0, 0, 0.03, 0.3]), dice.choice([0, 1, 6])
    base, named, broken = dice.choice([0, -3.21987, 1234.567]), dice.random() < 0.5, dice.choice([-1, -1, 0, 1])
    kinds = ["good", "tiny", "idle", "bad", "short", "crash", "mend", "local"]
    edits = [f"{dice.choice(kinds)} {n}" for n in range(8)]
    gains = {"good": 1, "tiny": 0.1, "bad": -3}

    def score(names, fixture, luck):
        made = [name.split()[0] for name in names]
        fails = (fixture == broken and "mend" not in made) or ("crash" in made and fixture % 2 == 0)
        if fails or luck.random() < flakiness:
            return luck.choice([Outcome.CRASHED, Outcome.GATE_FAILED])
        value = base + sum(gains.get(kind, 0) for kind in made) + ("local" in made and fixture == 0)
        causes = (f"cause {fixture % 3}",) * (named and "good" not in made)
        return {"score": round(value + luck.gauss(0, noise), digits), "causes": causes}

    accept = {
        "min_delta": dice.choice([0, 0, 0.15]),
        "tolerance": dice.choice([0, 0.2]),
        "simplify": dice.random() < 0.5,
    }
    return Scripted(edits, score, splits=splits, seed=seed, slots=dice.choice([1, 3, 16]), accept=accept)


@settings(max_examples=60, derandomize=True, deadline=None, phases=[Phase.explicit, Phase.generate])
@given(st.integers(0, 10**6))
@example(18945)  # a weakness that only some runs show
def test_any_job_ends_with_every_candidate_decided_and_no_harm_kept(seed):
    farm = odd_job(seed).run()
    assert all(status.decided or status is Status.PROMISING for status in farm.statuses())
    assert not any(name.startswith("bad") for name in farm.kept)


@pytest.mark.parametrize("changes", range(2, 7))
def test_the_search_for_the_change_at_fault_ends_whatever_its_proofs_say(changes):
    for verdicts in product([Verdict.PROVEN, Verdict.UNDECIDED, Verdict.WORSE], repeat=changes):
        bisection = Bisection(suspects=changes)
        for verdict in verdicts:
            if verdict is Verdict.PROVEN:
                bisection.note_landing(bisection.middle)
            elif verdict is Verdict.UNDECIDED:
                bisection.acquit(bisection.middle)
            else:
                bisection.blame(bisection.middle, verdict)
            if not bisection.suspects or (bisection.has_culprit and verdict is not Verdict.PROVEN):
                break
        else:
            pytest.fail(f"{verdicts} leave {bisection}")

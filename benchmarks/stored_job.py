"""Puts a made-up job straight into a database, for timing and testing what reads it. Its scores mean nothing."""

import hashlib
import random
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, case, literal, select

from farm.evidence import Evidence, Gain, Score, Scoreboard, Standing, Weakness
from farm.job.spec import JobSpec
from farm.store.tables import Experiment, Fixture, Job, Pack, Trial, Work, table
from farm.words import JobState, Origin, Split, Status

START = 1_800_000_000.0
DIFF = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n kept\n-old line\n+new line\n"
Row = dict[str, Any]


def commit_id(*parts: object) -> str:
    return hashlib.sha1(repr(parts).encode()).hexdigest()


def standing(held_in: float, held_out: float, crashes: int = 0) -> Standing:
    return Standing(Score(held_in, 12, crashes), Score(held_out, 8, 0))


def experiment(number: int, status: Status, evidence: Evidence | None = None, **columns: Any) -> Row:
    usual = Experiment(
        job_id=0,
        number=number,
        origin=Origin.PROPOSAL if number else Origin.BASELINE,
        status=status,
        parent=0 if number else None,
        commit=None if status in (Status.THOUGHT, Status.REFUSED, Status.PROPOSING) else commit_id("visible", number),
        branch_commit=commit_id("real", number) if status is Status.KEEP else None,
        description=f"Change {number}" if number else "baseline",
        diff=DIFF if number else "",
        files=["a.txt"] if number else [],
        evidence=evidence or Evidence(),
        created_at=START + 20 * number,
        decided_at=START + 20 * number + 15 if status.decided else None,
    )
    return usual.model_dump(exclude={"id", "job_id"}) | columns


def long_search(size: int, seed: int = 0) -> Iterator[Row]:
    luck, best, parent = random.Random(seed), 5.0, 0
    yield experiment(0, Status.BASELINE, Evidence(standing=standing(5, 4.8)))
    for number in range(1, size):
        odds = {Status.KEEP: 3 / number**0.6, Status.DISCARD: 8, Status.CRASH: 0.4, Status.INTERESTING: 0.3}
        [status] = luck.choices(list(odds), list(odds.values()))
        value = luck.uniform(0.2, 0.5) * (10 - best) / 5 if status is Status.KEEP else luck.gauss(-0.15, 0.2)
        gain = Gain(value, value - 0.2, value + 0.2, 12)
        evidence = Evidence() if status is Status.CRASH else Evidence(held_in=gain, targets=4)
        words = {"weakness": f"weakness {luck.randrange(30)}", "reason": "It showed no gain where it was aimed."}
        if status is Status.KEEP:
            best += value
            evidence.landed = replace(gain, split=Split.HELD_OUT)
            evidence.standing, words["reason"] = standing(best, 0.95 * best), "Its gain was shown beyond noise."
        yield experiment(number, status, evidence, parent=parent, cost_usd=0.004, hypothesis="Why. " * 60, **words)
        parent = number if status is Status.KEEP else parent


def store_job(
    conn: Connection, name: str, rows: Iterable[Row], *, fixtures: int = 4, repeats: int = 1, **columns: Any
) -> int:
    """Each experiment with a commit gets `repeats` trials on every fixture. `columns` are the job's."""
    rows = list(rows)
    keeps = [row for row in rows if row["status"] == Status.KEEP]
    best = (keeps or rows)[-1 if keeps else 0]
    ran = sum(row["commit"] is not None for row in rows)
    scores = Scoreboard(
        best_number=best["number"],
        proposals=len(rows) - 1,
        trials=ran * fixtures * repeats,
        keeps=len(keeps),
        next=[row["number"] for row in rows if row["status"] in (Status.PROMISING, Status.INTERESTING)],
        weaknesses=[Weakness("weakness 1", (1,), 0.5, 1.0)],
    )
    spec = {"name": name, "goal": "Raise the score.", "edit": ["a.txt"], "evaluate": {"run": "sh score.sh"}}
    spec["stop"] = {"candidates": len(rows) - 1}
    job = Job(
        key=commit_id(name, columns.get("repo")),
        repo="/repo",
        name=name,
        spec=JobSpec.model_validate(spec | columns.pop("spec", {})).model_dump(mode="json"),
        measure="",
        state=JobState.COMPLETE,
        reason="The target was reached.",
        base_commit=commit_id("real", 0),
        root_commit=rows[0]["commit"],
        best_commit=best["commit"],
        branch_commit=commit_id("real", best["number"]),
        published_commit=commit_id("real", best["number"]),
        spent_usd=sum(row["cost_usd"] for row in rows),
        run_seconds=20 * len(rows),
        created_at=START,
    )
    standings = {"baseline": rows[0]["evidence"]["standing"], "best": best["evidence"]["standing"]}
    job_id = _add(conn, Job, job.model_dump(exclude={"id"}) | {"scores": asdict(scores) | standings} | columns)
    conn.execute(table(Experiment).insert(), [row | {"job_id": job_id} for row in rows])
    for before, keep in zip([rows[0], *keeps], keeps, strict=False):
        _add(conn, Pack, {"job_id": job_id, "commit": keep["commit"], "needs": before["commit"], "data": b""})
    for place in range(fixtures):
        split = Split.HELD_OUT if place % 2 else Split.HELD_IN
        _add(conn, Fixture, {"job_id": job_id, "split": split, "name": f"case-{place}", "kind": "file", "content": b""})
    work_id = _add(conn, Work, {"job_id": job_id, "purpose": "prove", "title": "", "order": {}, "state": "done"})
    _store_trials(conn, job_id, work_id, repeats)
    return job_id


def store_measurement(
    conn: Connection, job_id: int, gain: Gain, pairs: list[tuple[float | None, float | None]]
) -> None:
    """Ends a job with one pair of scores, the baseline's and the best's, on each of its first held-out fixtures."""
    jobs, fixture = table(Job), table(Fixture).c
    job = conn.execute(select(jobs).where(jobs.c.id == job_id)).one()
    usual = conn.execute(select(table(Trial)).where(table(Trial).c.job_id == job_id).limit(1)).mappings().one()
    held_out = select(fixture.id).where(fixture.job_id == job_id, fixture.split == Split.HELD_OUT).order_by(fixture.id)
    for fixture_id, pair in zip(conn.scalars(held_out).all(), pairs, strict=False):
        work_id = _add(conn, Work, {"job_id": job_id, "purpose": "measure", "title": "", "order": {}, "state": "done"})
        for commit, score in zip((job.root_commit, job.best_commit), pair, strict=True):
            own = {"work_id": work_id, "fixture_id": fixture_id, "commit": commit, "score": score, "experiment": None}
            own |= {"purpose": "measure", "outcome": "crashed" if score is None else "scored"}
            _add(conn, Trial, {name: value for name, value in usual.items() if name != "id"} | own)
    scores = asdict(job.scores) | {"gain": asdict(replace(gain, split=Split.HELD_OUT))}
    for side, runs in zip(("baseline", "best"), zip(*pairs, strict=True), strict=True):
        scored = [score for score in runs if score is not None]
        scores[side] |= {"held_out": asdict(Score(fmean(scored), len(runs), len(runs) - len(scored)))}
    conn.execute(jobs.update().where(jobs.c.id == job_id).values(scores=scores))


def _add(conn: Connection, model: Any, row: Row) -> int:
    return conn.execute(table(model).insert().returning(table(model).c.id), row).scalar_one()


def _store_trials(conn: Connection, job_id: int, work_id: int, repeats: int) -> None:
    entry, fixture = table(Experiment).c, table(Fixture).c
    crashed = entry.status == Status.CRASH
    texts = {"purpose": "prove", "metrics": '{"memory_mb":64.5}', "host": "a", "feedback": "", "stderr": ""}
    texts |= {"failures": '[{"cause":"weakness 1","detail":"It is slow."}]', "stdout": "a line\n" * 20, "events": "[]"}
    numbers = {"job_id": job_id, "work_id": work_id, "seconds": 1.5, "cost_usd": 0.0, "finished_at": START}
    values = {key: literal(value) for key, value in (texts | numbers).items()} | {
        "experiment": entry.number,
        "commit": entry.commit,
        "fixture_id": fixture.id,
        "outcome": case((crashed, "crashed"), else_="scored"),
        "score": case((crashed, None), else_=5 + (entry.number + fixture.id) % 5 * 0.5),
    }
    for seed in range(repeats):
        rows = select(*values.values(), literal(seed)).join_from(
            table(Experiment), table(Fixture), fixture.job_id == entry.job_id
        )
        rows = rows.where(entry.job_id == job_id, entry.commit.is_not(None)).order_by(entry.number, fixture.id)
        conn.execute(table(Trial).insert().from_select([*values, "seed"], rows))

"""The climb's tuned numbers, each with its reason. None can cost trust: only the proof lands a change.

`python -m benchmarks.search.ablation` halves and doubles each, and shows what that costs.
"""

# Repeats of the baseline, which show how much scores vary.
REPEATS = 8
PASS_FAIL_REPEATS = 24
# The part of the baseline that the first proposals wait for: the rest changes little in what is mined.
BASELINE_WAIT = 0.7
# Runs remembered for each fixture, so that a failure which comes and goes is not forgotten.
RECENT_RUNS = 3
# Scores that differ between two runs less often than this are compared as better, the same or worse.
DISCRETE_UNDER = 0.25
# The part of a large held-out split that the climb may run. The proof draws from the rest.
VALIDATION_SHARE = 0.25

# Failures in one brief: each costs a few runs to find, and one to screen on.
FAILURES_SHOWN = 4
# Proposals at work on one weakness while slots are idle: most fail, so one at a time is slow.
PARALLEL_PROPOSALS = 4
# One such part of the candidates, or its square of the money, is at work at once, so that the rest can learn from it.
GENERATIONS = 4

# What a job believes before it has results of its own: that a change helps where it was aimed, that it then helps
# on fixtures which its author did not see, and that it does harm elsewhere.
HELPS = 0.4
GENERALISES = 0.8
HARMS = 0.4
# That a gain shows in a cause that goes or in CPU time, and not in the score alone.
PROXY_WEIGHT = 0.4
# That a pass/fail fixture's second run differs from its first.
FLIPS = 0.2
# The changes or runs that each of these beliefs counts for.
PRIOR_STRENGTH = 4.0
# The share of passes that changes lose by their side effects, which is not to be taken for chance.
USUAL_HARM = 0.012

# The chance of helping at which a change is stacked on the tip, and that of bringing nothing at which it stays.
LIKELY = 0.8
RISK = 0.05
# Where runs pass or fail, the chance that still gets it stacked once it has run on each failure that it was shown.
LIKELY_PASS_FAIL = 0.6
# It is dropped at this share of a new proposal's chance, where that costs no more than a run.
GIVE_UP = 0.35
# Each plain side effect that a job meets adds so many times a question's runs to its search for the next.
EFFORT_PER_HARM = 5
# After so many changes in a row lose passes, as many of those below them are looked at again.
RECHECKED = 2
# Passes in a row, after which a failure is more likely the change's doing than the fixture's.
STABLE_STREAK = 40
# The comparisons that a question may take in any job: fewer would miss most gains.
FEWEST_COMPARISONS = 6
# Beyond those, none takes more than one such part of the job's runs, nor so many times another candidate's cost.
QUESTIONS_PER_JOB = 40
QUESTION_TO_CANDIDATE = 7
# The squared standard deviations that a question's runs must be able to add up to, for an effect to be sought.
EVIDENCE = 12
# The runs that a job is reckoned to have, where they cost no money and little time.
FREE_RUNS = 4000
# The seconds of one slot that it is reckoned to have, where they cost no money and are slow.
FREE_SECONDS = 3600

# What proofs may take as the job goes, for each run of the climb: of free runs, and of those that cost money. An
# early landing leaves the later, smaller gains to be proven by themselves, which a tight job cannot afford.
FREE_PROOF_SHARE = 0.6
PAID_PROOF_SHARE = 0.04
# The part of the money that is kept back for the last proof, at most; or twice that, if no proof could take less.
RESERVE_SHARE = 0.25
# The share of a screen's estimate of a gain to expect: the runs that chose a change flatter it.
SHRINKAGE = 0.7
# A proof may take so many times its expected pairs.
PROOF_OVERRUN = 3.0
# Pairs that a proof takes where they are cheap: they miss a loss on one run in eight once in 70 proofs.
AMPLE_PAIRS = 32
# Time in one slot, and a share of the money, that are not worth saving by proving changes together or on fewer pairs.
CHEAP_SECONDS = 12.0
CHEAP_SHARE = 0.01
# The last measurement's part of the money, and the half-width, as a share of the gain, at which it may stop.
MEASURE_SHARE = 0.06
PRECISION = 0.15

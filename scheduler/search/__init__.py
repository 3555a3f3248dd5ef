"""The climb: it finds and stacks likely changes, and hands them to the proof. Nothing here does I/O.

Start at `search`, which takes results in, and `dispatch`, which says what is most urgent. In a change's order:

survey      runs the baseline, repeats it to learn the noise, and finds fresh failures
mine        groups failures into weaknesses
propose     decides when to ask for a change, and at what
climb       takes a change through its `screen`: three of `question`, each weighed by a `belief`
tip         stacks it on the best
land        has it proven, as `proof_plan` lays out, and moves the best
measure     runs the baseline against the best at the end

They share `state` (what is stored), `history` and `noise` (what the runs have shown), `budget` and `tuning`.
"""

"""Explain what a rule made of one resource at one moment of the log.

Nothing here decides anything by itself. The rule is compiled again, and its own operator is run over the part
of the log that matters, in temporary state. So any worker can answer, about any retained moment, and the
answer cannot disagree with the rule.

1. `rules.py` finds the version of the rule that was in force, and compiles it. `terms.py` compiles each part
   of its conditions, with the compiler of the place where it stands.
2. `inquiry.py` finds the resource. It reads only indexes of what the grants allow, so a hidden resource costs
   the same as a missing one.
3. `explain.py` picks the replay for the rule's shape: `views.py`, `events.py`, `windows.py` or `patterns.py`.
   Each gives a `Finding` (`findings.py`).

All long work is in generators, which yield wherever the caller may pause.
"""

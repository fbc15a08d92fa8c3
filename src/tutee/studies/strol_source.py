"""What Mehta, Meng, Bajcsy and Losey publish for StROL, and what a reader must know to compare with it."""

RULES = ("gradient", "one", "mof", "e2e", "strol")

TABLETOP = (
    ("0.18 ± 0.37", "0.20 ± 0.38", "0.12 ± 0.29", "3.69 ± 0.89", "0.001 ± 0.004"),
    ("0.10 ± 0.26", "0.14 ± 0.33", "0.06 ± 0.18", "3.86 ± 0.95", "0.01 ± 0.08"),
    ("0.77 ± 0.84", "0.44 ± 0.68", "0.47 ± 0.59", "3.25 ± 1.36", "0.16 ± 0.83"),
    ("0.17 ± 0.47", "0.18 ± 0.50", "0.18 ± 0.46", "1.12 ± 0.49 (log: ± 1.48)", "0.12 ± 0.34"),
)
HIGHWAY = (
    ("0.59 ± 0.36", "0.51 ± 0.37", "0.58 ± 0.36", "0.48 ± 0.08", "0.31 ± 0.06"),
    ("0.55 ± 0.36", "0.53 ± 0.35", "0.56 ± 0.37", "0.48 ± 0.08", "0.30 ± 0.08"),
    ("1.18 ± 0.48", "1.18 ± 0.41", "1.08 ± 0.48", "1.18 ± 0.6", "1.09 ± 0.6"),
    ("1.07 ± 0.43", "1.1 ± 0.45", "1.01 ± 0.42", "0.98 ± 0.4", "0.10 ± 0.42 (log: 1.015)"),
)
PANDA = (
    ("one", "4.904 ± 1.125", "2.50 ± 1.57"),
    ("mof", "2.42 ± 0.48", "2.22 ± 1.53"),
    ("strol", "1.03 ± 0.08", "1.382 ± 1.40"),
)

REGRET = """The published figures are of 100 episodes. Their regret clips the height of both plans after planning, \
and can be negative; ours, in the next table, has no clip and is never below zero."""

ERROR = """The published figures are of 250 episodes. Their error scales the estimate by the wish's largest weight; \
ours, in the next table, is the distance between unit vectors, for which chance is 1.33."""

TABLETOP_NOTES = """The source's e2e adds one output to both weights, which is much of why it scores so badly; ours \
applies both outputs. The source's MOF never rejects a push, so it equals the gradient rule, and the published gaps \
between them are sampling noise; ours rejects. The source's cap on the learned term is inactive on this task, as it \
is here. StROL's regret under bias depends strongly on the seed and on the bias's sign, so see every seed. The \
recurrent rule trains on a broad population that covers all of these conditions; StROL trains on the first alone."""

HIGHWAY_NOTES = """StROL's published 0.10 under a uniform prior is a misprint: the authors' log gives 1.015. The \
first two components of the hand-written rule are squares, so gradient, one and mof can never learn a negative \
weight. The noise is one-sided, as in the source. Our human searches a grid where the source's runs a local \
optimiser, and our networks read the gap and the speeds, scaled."""

UNKNOWN_PRIOR = """StROL and e2e are trained on a uniform prior and a human with 25% bias and no noise, and tested \
with 25% noise added. The recurrent rule is the default one, which is not told of the bias."""

PANDA_NOTES = """Each push displaces the hand directly, with no physics. The source's prior is unpublished, so ours \
is a guess, and task 3 lies off it. Correction time counts pushes until the plan is good enough. In the lessons below, \
the same simulated humans push the arm in MuJoCo and stop when content. Neither can reproduce results with people."""

FIRST_TASK = """A greedy human looks one push ahead, and on this task that leads away from the plate: the pitcher \
lies between. About half of them end in the very corner that the wish with the objects swapped leads to, so no rule \
can tell the two apart. Someone who pushes the arm along the path that they want has no such trouble."""

FALLIBLE = """They look four pushes ahead and choose by a softmax. They leave out 30% of their corrections, and 15% \
of the rest are reversed or random. The informed Bayes filter is told all of this, and the recurrent rule none of it."""

KNOWN_PERSON = """The person has 50% noise and bias, and teaches known wishes: in five episodes on the table-top, or \
in ten lessons on the simulated Panda. A lesson cuts each push at the action limit, so its fit is too small."""

"""A decision policy in SQL."""

import math
from collections.abc import Callable

import numpy as np
from sqlglot import exp

from risk_pipeline.core.scale import Scale, logit
from risk_pipeline.decisions.policy import Limits, Policy, Threshold
from risk_pipeline.scorecard.expressions import Node, case, number


def decided(policy: Policy, holds: Callable[[str], Node], score: Node, scale: Scale) -> dict[str, Node]:
    """The columns `decision` and `rule`. `holds` translates a condition."""

    def by_limits(limits: Limits) -> Node:
        actions = (("decline", limits.decline), ("review", limits.review))
        return case([(_reaches(score, each, scale), name) for name, each in actions if each], "approve")

    *segments, general = policy.limits
    cases = [(holds(rule.when), rule.then) for rule in policy.rules]
    cases += [(holds(limits.when), by_limits(limits)) for limits in segments if limits.when]
    rule = case([(holds(rule.when), rule.name) for rule in policy.rules], exp.cast(exp.null(), "text"))
    return {"decision": case(cases, by_limits(general)), "rule": rule}


def _reaches(score: Node, threshold: Threshold, scale: Scale) -> Node:
    """A probability becomes the whole score that first reaches it, so that no engine's rounding can move a row."""
    safer, limit = scale.higher_is == "safer", threshold.value
    if threshold.of == "probability":
        near = math.floor(scale.points(logit(np.array(limit)))) + np.arange(-2, 4)
        reaching = near[scale.probability(near) >= limit]
        if not 0 < len(reaching) < len(near):
            return exp.convert(1).eq(int(len(reaching) > 0))
        limit = reaching.max() if safer else reaching.min()
    return score <= number(limit) if safer else score >= number(limit)

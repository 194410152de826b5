"""Rounds of members, each fed the outputs of the one before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from risk_pipeline.core.sample import Origin, Sample
from risk_pipeline.core.stored import Stored
from risk_pipeline.recipes.iterative.iterative_settings import MEMBERS, Iterative
from risk_pipeline.recipes.iterative.k_means import Clusters
from risk_pipeline.recipes.iterative.learner import Learner, Member, indicators

FIRST_ONLY = "logistic"  # later rounds repeat the other members, and combine them with the first round's


@dataclass(frozen=True)
class Round(Stored, tag="round"):
    learners: dict[str, Learner]  # those fitted in this round
    weights: dict[str, float]


@dataclass(frozen=True)
class Rounds(Learner, tag="rounds"):
    rounds: list[Round]

    def shares(self, X: pd.DataFrame) -> np.ndarray:
        return combined(self.rounds[-1], self.outputs(X, weighted_only=True))

    def outputs(self, X: pd.DataFrame, weighted_only: bool = False) -> dict[str, np.ndarray]:
        """Each member's shares in the last round."""
        outputs: dict[str, np.ndarray] = {}
        inputs = X
        for each in self.rounds:
            last = each is self.rounds[-1]
            needed = [name for name in each.learners if each.weights[name] or not (last and weighted_only)]
            outputs |= {name: each.learners[name].shares(inputs) for name in needed}
            if not last:
                inputs = fed_back(X, inputs, each, outputs)
        return outputs


def combined(latest: Round, outputs: dict[str, np.ndarray]) -> np.ndarray:
    return np.sum([weight * outputs[name] for name, weight in latest.weights.items() if weight], axis=0)


def fed_back(X: pd.DataFrame, inputs: pd.DataFrame, latest: Round, outputs: dict[str, np.ndarray]) -> pd.DataFrame:
    """X with each member's outputs, and the cluster in place of the clusters' outputs."""
    added: dict[str, Any] = {}
    for name, shares in outputs.items():
        if isinstance(clusters := latest.learners.get(name), Clusters):
            levels = [str(at + 1) for at in range(len(clusters.centres))]
            added["(cluster)"] = pd.Categorical.from_codes(clusters.cluster(inputs), levels)
        else:
            worse = shares[:, :0:-1].cumsum(axis=1)[:, ::-1]  # of each class or a worse one
            added |= {f"({name} output {at})": column for at, column in enumerate(worse.T, 1)}
    return pd.concat([X, pd.DataFrame(added, X.index)], axis="columns")


def learn_member(name: str, sample: Sample, settings: Iterative) -> Member:
    module = MEMBERS[name]().code
    return module.learn(sample, getattr(settings, name))


def _weights(outputs: dict[str, np.ndarray], sample: Sample) -> dict[str, float]:
    from risk_pipeline.models.shared.weights import combination_weights  # scoring needs no SciPy

    truth = indicators(sample)
    errors = np.column_stack([(shares - truth).ravel() for shares in outputs.values()])
    weights = combination_weights(errors, np.repeat(sample.weight, truth.shape[1]))
    return dict(zip(outputs, weights.tolist(), strict=True))


def next_inputs(sample: Sample, inputs: Sample, latest: Round, outputs: dict[str, np.ndarray]) -> Sample:
    X = fed_back(sample.X, inputs.X, latest, outputs)
    return replace(sample, X=X, origins=dict.fromkeys(X.columns, Origin("derived")) | sample.origins)


def probed(sample: Sample, settings: Iterative, first: dict[str, Member]) -> tuple[np.ndarray, np.ndarray]:
    """The out-of-fold combination of the first round, and of a second in which only the boosted trees learn again."""
    outputs = {name: member.held_out for name, member in first.items()}
    one = Round({name: member.learner for name, member in first.items()}, _weights(outputs, sample))
    more = outputs | {"again": learn_member("boosted", next_inputs(sample, sample, one, outputs), settings).held_out}
    return combined(one, outputs), combined(Round({}, _weights(more, sample)), more)


def grown(sample: Sample, settings: Iterative, first: dict[str, Member]) -> Iterator[tuple[Rounds, dict[str, Member]]]:
    """One round, then two, and so on, each with its last members. All that is fed back is out of fold."""
    rounds: list[Round] = []
    members = fresh = first
    inputs = sample
    while True:
        outputs = {name: member.held_out for name, member in members.items()}
        rounds = [*rounds, Round({name: each.learner for name, each in fresh.items()}, _weights(outputs, sample))]
        yield Rounds(rounds), members
        inputs = next_inputs(sample, inputs, rounds[-1], outputs)
        fresh = {name: learn_member(name, inputs, settings) for name in first if name != FIRST_ONLY}
        members = members | fresh

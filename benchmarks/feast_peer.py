"""One payment with Feast on SQLite: read 34 stored features, call XGBoost, and write two rows back.

`live.py record` starts this in Feast's own environment, since Feast needs an older pandas. For each line of its input,
a list of [customer, terminal] pairs, it prints each payment's seconds on the clock and on the processor.
Feast computes no aggregate, so the stored features are random numbers.
"""

import json
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.types import Float32

ENTITIES = {"customer": 5000, "terminal": 10_000}  # as in the handbook
FEATURES = {entity: [f"{entity}_{number}" for number in range(17)] for entity in ENTITIES}
random = np.random.default_rng(0)


def filled_store(folder: Path) -> FeatureStore:
    online = {"type": "sqlite", "path": str(folder / "online.db")}
    settings = {"registry": str(folder / "registry.db"), "online_store": online, "entity_key_serialization_version": 3}
    store = FeatureStore(config=RepoConfig(project="pay", provider="local", **settings))
    for name, count in ENTITIES.items():
        rows = pd.DataFrame(random.random((count, 17), np.float32), columns=FEATURES[name])
        rows = rows.assign(**{name: range(count)}, at=datetime.now(UTC))
        rows.to_parquet(path := folder / f"{name}.parquet")
        entity = Entity(name=name, join_keys=[name], value_type=ValueType.INT64)
        schema = [Field(name=feature, dtype=Float32) for feature in FEATURES[name]]
        source = FileSource(name=name, path=str(path), timestamp_field="at")
        store.apply([entity, FeatureView(name=name, entities=[entity], schema=schema, source=source)])
        store.write_to_online_store(name, rows)
    return store


def main(folder: Path) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr  # Feast prints
    store, X = filled_store(folder), random.random((5000, 34))
    model = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, X[:, 0] > X[:, 1]), 100)
    wanted = [f"{entity}:{feature}" for entity, features in FEATURES.items() for feature in features]

    def pay(keys: dict[str, int]) -> None:
        found = store.get_online_features(wanted, [keys]).to_dict()
        model.inplace_predict(np.array([[found[name][0] for names in FEATURES.values() for name in names]]))
        for entity, names in FEATURES.items():
            row = {name: found[name] for name in names} | {entity: [keys[entity]], "at": [datetime.now(UTC)]}
            store.write_to_online_store(entity, pd.DataFrame(row))

    for line in sys.stdin:
        times = []
        for pair in json.loads(line):
            clock, processor = time.perf_counter(), time.process_time()
            pay(dict(zip(ENTITIES, pair, strict=True)))
            times.append([time.perf_counter() - clock, time.process_time() - processor])
        print(json.dumps(times), file=answers, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

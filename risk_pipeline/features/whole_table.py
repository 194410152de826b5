"""Statistics of a key's rows in the whole table, later ones included, as competitions compute them."""

from collections.abc import Collection

import numpy as np


class Groups:
    """Statistics come one a code, and `in_row_order` spreads them over the wanted rows."""

    def __init__(self, codes: np.ndarray, wanted: slice | np.ndarray) -> None:
        self.codes, self.wanted = codes, wanted
        self.sizes = np.bincount(codes, minlength=1)

    def in_row_order(self, by_code: np.ndarray) -> np.ndarray:
        by_code = by_code.astype(np.float32)
        by_code[0] = np.nan  # nobody
        return by_code.take(self.codes[self.wanted])

    def of_rows(self) -> dict[str, np.ndarray]:
        frequency = self.sizes / max(self.sizes[1:].sum(), 1)
        return {"count": self.in_row_order(self.sizes), "frequency": self.in_row_order(frequency)}

    def of_values(self, values: np.ndarray, wanted: Collection[str]) -> dict[str, np.ndarray]:
        present = ~np.isnan(values)
        codes, known = (self.codes, values) if present.all() else (self.codes[present], values[present])
        size = len(self.sizes)
        count = self.sizes if known is values else np.bincount(codes, minlength=size)
        by_code: dict[str, np.ndarray] = {"count": count, "sum": np.bincount(codes, known, size)}
        mean = by_code["mean"] = by_code["sum"] / np.where(count > 0, count, np.nan)
        if "deviation" in wanted:
            squares = np.bincount(codes, np.square(known - mean.take(codes)), size)
            by_code["deviation"] = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
        for name, extreme in (("min", np.fmin), ("max", np.fmax)):
            if name in wanted:
                by_code[name] = np.full(size, np.nan)
                extreme.at(by_code[name], codes, known)
        found = {name: self.in_row_order(by_code[name]) for name in wanted if name in by_code}
        if "excess" in wanted or "ratio" in wanted:
            own, usual = values[self.wanted], self.in_row_order(mean)
            found["excess"] = (own - usual).astype(np.float32)
            found["ratio"] = (own / np.where(usual == 0, np.nan, usual)).astype(np.float32)
        return found

    def distinct(self, codes: np.ndarray) -> np.ndarray:
        pairs = np.sort((self.codes << 32 | codes)[codes > 0])
        firsts = pairs[np.diff(pairs, prepend=-1) != 0]
        return self.in_row_order(np.bincount(firsts >> 32, minlength=len(self.sizes)))

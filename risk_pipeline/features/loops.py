"""The history engine's loops, over rows sorted by key and then time.

Each answers a series of queries whose row ranges only move forward, so it takes linear time. They allocate
nothing and call nothing, which keeps compiling short, and they give the same bits when not compiled.
"""

import numpy as np

NAN = np.nan
DAY = 86_400_000_000  # microseconds
NEVER = -(2**62)  # before any row


def first_after(key: np.ndarray, time: np.ndarray, at: np.ndarray, edge: np.ndarray, out: np.ndarray) -> None:
    """For each row in `at`, the first row of its key that is later than its `edge`."""
    row = 0
    for query in range(len(at)):
        own_key, own_edge = key[at[query]], edge[query]
        while key[row] < own_key or time[row] <= own_edge:
            row += 1
        out[query] = row


def moments(
    values: np.ndarray,
    own: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    time: np.ndarray,
    now: np.ndarray,
    length: int,
    tails: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count, sum, mean and variance of `values[low:high]` with `own`; then the mean without `own`.

    A running sum that adds and subtracts would round differently with the place where the data begins. So a
    window is split at a multiple of its `length` on the clock, and summed from there in both directions.
    A window without limit has length 0.
    """
    split = row = -1
    next_split_at = NEVER
    count = total = mean = squares = 0.0
    for query in range(len(own)):
        if low[query] > split or now[query] >= next_split_at:  # the first means another key
            split, next_split_at = low[query], -NEVER
            if length:
                split_at = now[query] // length * length
                next_split_at = split_at + length
                while time[split] < split_at:
                    split += 1
            count = total = mean = squares = 0.0
            for row in range(split - 1, low[query] - 1, -1):
                value = values[row]
                if value == value:
                    count += 1
                    total += value
                    step = value - mean
                    mean += step * (1 / count)
                    squares += step * (value - mean)
                tail = 4 * (split - 1 - row)
                tails[tail], tails[tail + 1], tails[tail + 2], tails[tail + 3] = count, total, mean, squares
            count = total = mean = squares = 0.0
            row = split
        while row < high[query]:
            value = values[row]
            row += 1
            if value == value:
                count += 1
                total += value
                step = value - mean
                mean += step * (1 / count)
                squares += step * (value - mean)
        n, whole, centre, spread = count, total, mean, squares
        tail = 4 * (split - 1 - low[query])
        if tail >= 0 and tails[tail] > 0:
            n += tails[tail]
            whole += tails[tail + 1]
            step, share = tails[tail + 2] - mean, tails[tail] / n
            centre += step * share
            spread += tails[tail + 3] + step * step * count * share
        out[4, query] = centre if n > 0 else NAN
        value = own[query]
        if value == value:
            n += 1
            whole += value
            step = value - centre
            centre += step / n
            spread += step * (value - centre)
        out[0, query] = n
        out[1, query] = whole
        out[2, query] = centre if n > 0 else NAN
        out[3, query] = spread / (n - 1) if n > 1 else NAN


def greatest(values: np.ndarray, low: np.ndarray, high: np.ndarray, queue: np.ndarray, out: np.ndarray) -> None:
    """The maximum of `values[low:high]`. `queue` holds the rows that no later value has passed."""
    first = end = row = 0
    for query in range(len(low)):
        if row < low[query]:
            row = low[query]
        while row < high[query]:
            if values[row] == values[row]:
                while end > first and values[queue[end - 1]] <= values[row]:
                    end -= 1
                queue[end] = row
                end += 1
            row += 1
        while first < end and queue[first] < low[query]:
            first += 1
        out[query] = values[queue[first]] if first < end else NAN


def distinct(
    codes: np.ndarray, own: np.ndarray, low: np.ndarray, high: np.ndarray, latest: np.ndarray, out: np.ndarray
) -> None:
    """How many codes other than 0 are in `codes[low:high]` or `own`. `latest` has each code's last row."""
    first = row = found = 0
    for query in range(len(own)):
        if row <= low[query]:
            first = row = low[query]
            found = 0
        while first < low[query]:
            found -= (latest[codes[first]] == first) & (codes[first] != 0)
            first += 1
        while row < high[query]:
            found += (latest[codes[row]] < first) & (codes[row] != 0)
            latest[codes[row]] = row
            row += 1
        out[query] = found + ((latest[own[query]] < first) & (own[query] != 0))


def known_labels(
    key: np.ndarray,
    time: np.ndarray,
    label: np.ndarray,
    seen_from: np.ndarray,
    arrivals: np.ndarray,
    at: np.ndarray,
    low: np.ndarray,
    out: np.ndarray,
) -> None:
    """Known rows, known bad rows, and days since the latest bad and good one, among rows from `low` on.

    `label` is 1, 0 or -1 for none. `arrivals` lists each key's rows in the order of `seen_from`.
    """
    first = arrived = known = bad = 0
    last_bad = last_good = -1
    before = NEVER
    for query in range(len(at)):
        own_key, now = key[at[query]], time[at[query]]
        if query == 0 or key[first] != own_key:
            first, known, bad = low[query], 0, 0
        while first < low[query]:
            if label[first] >= 0 and seen_from[first] <= before:
                known -= 1
                bad -= label[first]
            first += 1
        while key[arrived] < own_key or seen_from[arrivals[arrived]] <= now:
            row = arrivals[arrived]
            arrived += 1
            if row >= first and label[row] >= 0:
                known += 1
                bad += label[row]
                if label[row] == 1 and row > last_bad:
                    last_bad = row
                if label[row] == 0 and row > last_good:
                    last_good = row
        before = now
        out[0, query] = known
        out[1, query] = bad
        out[2, query] = (now - time[last_bad]) / DAY if last_bad >= first else NAN
        out[3, query] = (now - time[last_good]) / DAY if last_good >= first else NAN

"""The history engine's loops, over rows sorted by key and then time.

Each answers a series of queries whose row ranges only move forward, so it takes linear time. They allocate
nothing and call nothing, which keeps compiling short, and they give the same bits when not compiled.
"""

import math

import numpy as np

NAN = np.nan
DAY = 86_400_000_000  # microseconds
NEVER = -(2**62)  # before any row


def by_key(codes: np.ndarray, is_wanted: np.ndarray, ends: np.ndarray, order: np.ndarray, places: np.ndarray) -> None:
    """A counting sort. `places` says where each wanted row then stands among the wanted ones.

    `ends` holds where each code's rows and wanted rows end, and is left with where they begin.
    """
    for row in range(len(codes) - 1, -1, -1):
        code = codes[row]
        ends[code, 0] -= 1
        ends[code, 1] -= is_wanted[row]
        order[ends[code, 0]], places[row] = row, ends[code, 1]


def first_within(
    time: np.ndarray, first: np.ndarray, end: np.ndarray, now: np.ndarray, length: int, out: np.ndarray
) -> None:
    """For each query, the first row from `first` on that is less than `length` before `now`, or else `end`.

    It steps up to four rows at once, which spares the processor guessing at branches. `time` has three spare rows.
    """
    row = 0
    for query in range(len(now)):
        row, edge, step = max(row, first[query]), now[query] - length, 4
        while step == 4 and row < end[query]:
            one = time[row] <= edge
            two = one & (time[row + 1] <= edge)
            three = two & (time[row + 2] <= edge)
            step = 0 + one + two + three + (three & (time[row + 3] <= edge))
            row += step
        row = min(row, end[query])
        out[query] = row


def moments(
    values: np.ndarray,
    own: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    key: np.ndarray,
    time: np.ndarray,
    now: np.ndarray,
    length: int,
    tails: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count, sum, mean and deviation of `values[low:high]` with `own`; then the mean without `own`.

    A running sum that adds and subtracts would round differently with the place where the data begins. So a
    window is split at a multiple of its `length` on the clock, and summed from there in both directions.
    Each side sums differences from its first value, so that no digits cancel. Length 0 means no limit.
    """
    split = row = -1
    next_split_at = NEVER
    count = origin = total = squares = tail_origin = tails[0] = tails[1] = tails[2] = 0.0
    for query in range(len(own)):
        if now[query] >= next_split_at or key[query] != key[query - 1]:
            split, next_split_at = low[query], -NEVER
            if length:
                split_at = now[query] // length * length
                next_split_at = split_at + length
                while split < high[query] and time[split] < split_at:
                    split += 1
            count = total = squares = 0.0
            for row in range(split - 1, low[query] - 1, -1):
                value = values[row]
                if value == value:
                    tail_origin = tail_origin if count else value
                    count += 1
                    total += value - tail_origin
                    squares += (value - tail_origin) * (value - tail_origin)
                tail = 3 * (split - row)
                tails[tail], tails[tail + 1], tails[tail + 2] = count, total, squares
            count = total = squares = 0.0
            row = split
        while row < high[query]:
            value = values[row]
            row += 1
            if value == value:
                origin = origin if count else value
                count += 1
                total += value - origin
                squares += (value - origin) * (value - origin)
        tail, value = 3 * (split - low[query]), own[query]
        n = tails[tail]
        base = origin if count else tail_origin if n else value
        shift = tail_origin - base if n else 0.0
        excess = total + tails[tail + 1] + n * shift
        spread = squares + tails[tail + 2] + shift * (2 * tails[tail + 1] + n * shift)
        n += count
        out[4, query] = base + excess / n if n else NAN
        if value == value:
            n += 1
            excess += value - base
            spread += (value - base) * (value - base)
        step = excess / n if n else NAN
        out[0, query] = n
        out[1, query] = base * n + excess if n else 0.0
        out[2, query] = base + step
        out[3, query] = math.sqrt(abs(spread - excess * step) / (n - 1)) if n > 1 else NAN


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
    changed: np.ndarray,
    verdict: np.ndarray,
    arrived: np.ndarray,
    low: np.ndarray,
    time: np.ndarray,
    now: np.ndarray,
    state: np.ndarray,
    out: np.ndarray,
) -> None:
    """Known rows, known bad rows, and days since the latest bad and good one, among rows from `low` on.

    Change `i` gives row `changed[i]` its `verdict`: 1, 0 or -1 for none. A query sees the changes before its
    `arrived`. `state` holds each row's verdict so far, and starts at -1.
    """
    first = change = known = bad = 0
    last_bad = last_good = -1
    for query in range(len(now)):
        while first < low[query]:
            known -= int(state[first] >= 0)
            bad -= int(state[first] == 1)
            first += 1
        while change < arrived[query]:
            row, new = changed[change], verdict[change]
            change += 1
            if row >= first:
                known += int(new >= 0) - int(state[row] >= 0)
                bad += int(new == 1) - int(state[row] == 1)
                state[row] = new
                last_bad = max(last_bad, row if new == 1 else -1)
                last_good = max(last_good, row if new == 0 else -1)
        while last_bad >= first and state[last_bad] != 1:  # its verdict was reversed
            last_bad -= 1
        out[0, query] = known
        out[1, query] = bad
        out[2, query] = (now[query] - time[last_bad]) / DAY if last_bad >= first else NAN
        out[3, query] = (now[query] - time[last_good]) / DAY if last_good >= first else NAN

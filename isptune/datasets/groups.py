"""Rows that belong together because they have something in common, directly or through other rows."""

from collections.abc import Iterable, Sequence


def group_names(names: Sequence[str], keys: Iterable[Iterable[object]]) -> list[str]:
    """For each row, the least of the names in its group. Rows with a common key, None aside, are a group."""
    # SciPy and NetworkX have this, but importing either adds 0.15 s or more to every check of a job.
    parents = list(range(len(names)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    firsts: dict[object, int] = {}
    for row, own in enumerate(keys):
        for key in set(own) - {None}:
            least, other = sorted((root(row), root(firsts.setdefault(key, row))), key=names.__getitem__)
            parents[other] = least
    return [names[root(row)] for row in range(len(names))]

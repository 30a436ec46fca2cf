"""How a pod counts in a ResourceQuota. Pure, and light enough for the engine to import."""

from collections.abc import Iterable, Mapping

ScopeRule = tuple[str, str, tuple[str, ...]]  # scope, operator, values


def quota_usage(requests: Mapping[str, int], limits: Mapping[str, int]) -> dict[str, int]:
    """What one pod adds to a quota's `used`, under the entries' long names."""
    return {
        **{f"requests.{name}": amount for name, amount in requests.items()},
        **{f"limits.{name}": amount for name, amount in limits.items()},
        "pods": 1,
        "count/pods": 1,
    }


def in_scopes(rules: Iterable[ScopeRule], scopes: Mapping[str, str]) -> bool:
    """Whether a pod with these `quota_scopes` meets all of a ResourceQuota's rules."""
    return all(
        (scopes.get(scope) in values if values else scope in scopes)
        == (operator in ("In", "Exists"))
        for scope, operator, values in rules
    )

"""Gangs that grew after they started. Each added pod is a claim, and all stop together."""

from collections.abc import Collection

from scheduling.engine.results import Phase
from scheduling.engine.state.claims import Claim


class GrownGangs:
    """Groups claims by namespace and name. A group is one gang if any of its claims `joins`."""

    def __init__(self) -> None:
        self._claims: dict[tuple[str, str], dict[Claim, None]] = {}

    def add(self, claim: Claim) -> None:
        self._claims.setdefault(_key(claim), {})[claim] = None

    def discard(self, claim: Claim) -> None:
        claims = self._claims[_key(claim)]
        del claims[claim]
        if not claims:
            del self._claims[_key(claim)]

    def claims_of(self, claim: Claim) -> Collection[Claim]:
        """Every claim of its gang, in any phase."""
        claims = self._claims.get(_key(claim), ())
        return claims if len(claims) > 1 and any(c.spec.joins for c in claims) else (claim,)

    def ended_by_evicting(self, claim: Claim) -> Collection[Claim]:
        """The claims whose pods evicting this one would delete. Unstarted, it is only requeued."""
        if claim.phase is Phase.PLACED and not claim.just_placed:
            return self.claims_of(claim)
        return () if claim.spec.pods_exist else (claim,)


def _key(claim: Claim) -> tuple[str, str]:
    return claim.spec.namespace, claim.name

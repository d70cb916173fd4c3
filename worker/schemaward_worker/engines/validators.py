"""Picks the tier for a plan, and keeps a bounded number of plans compiled."""

from collections import OrderedDict
from typing import Any

from ..protocol.frames import Tier
from .fast import FastValidator, UnsupportedPlanError
from .linking import Fault, link
from .reference import Reference

_MOST_PLANS = 1024
_MOST_PLAN_BYTES = 2 << 20


class Validator:
    def __init__(self, plan: bytes) -> None:
        self.root = link(plan)
        self.tier: Tier = "fast"
        try:
            self.first_fault = FastValidator(self.root).first_fault
        except UnsupportedPlanError:
            self.tier, self.first_fault = "reference", self._by_reference

    def _by_reference(self, value: Any) -> Fault | None:
        return next(Reference().faults(self.root, value), None)


class ValidatorCache:
    """Keyed by the plan itself, so equal plans share a validator and no server can plant one for another."""

    def __init__(self) -> None:
        self._validators: OrderedDict[bytes, Validator] = OrderedDict()
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._validators)

    def get(self, plan: bytes) -> Validator | None:
        if validator := self._validators.get(plan):
            self._validators.move_to_end(plan)
        return validator

    def add(self, plan: bytes) -> Validator:
        self._validators[plan] = validator = Validator(plan)
        self._bytes += len(plan)
        return validator

    def trim(self) -> None:
        """Drop the least recently used. This is done between jobs, so that no call is charged for it."""
        while len(self._validators) > _MOST_PLANS or (self._bytes > _MOST_PLAN_BYTES and len(self._validators) > 1):
            self._bytes -= len(self._validators.popitem(last=False)[0])

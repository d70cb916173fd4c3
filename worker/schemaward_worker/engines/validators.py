"""Picks the tier for a plan, and keeps a bounded number of plans compiled."""

from collections import OrderedDict
from contextlib import suppress
from functools import cached_property
from typing import Any

from schemaward_inspect.text import Step, pointer

from ..protocol.frames import Tier
from .fast import FastValidator, UnsupportedPlanError
from .letter_case import Declared
from .linking import Fault, Linked, link, paths_in_plan
from .native import NativeValidator, NotExactError
from .patterns import Pattern
from .reference import Reference

_MOST_PLANS = 1024
_MOST_PLAN_BYTES = 2 << 20


class Validator:
    """The fast tier comes first but for large values, then the native tier, and the reference takes the rest."""

    def __init__(self, plan: bytes) -> None:
        self._plan: bytes | None = plan
        self._patterns: dict[str, Pattern] = {}
        self._definitions: dict[str, Linked] = {}
        self.root = link(plan, self._patterns, self._definitions)
        self.fast: FastValidator | None = None
        self.native: NativeValidator | None = None
        try:
            self.fast = FastValidator(self.root)
        except UnsupportedPlanError:
            self.compile_native()

    @property
    def has_tried_native(self) -> bool:
        return self._plan is None

    def compile_native(self) -> None:
        if plan := self._plan:
            self._plan = None
            with suppress(NotExactError):
                self.native = NativeValidator(plan, self._patterns)

    def judge(self, value: Any, *, is_large: bool = False, is_unicode: bool = False) -> tuple[Tier, Fault | None]:
        """The tier that decided, and a fault unless it passed. `is_unicode` promises no lone surrogate."""
        native = self.native
        by_native = bool(native and is_unicode and (is_large or not self.fast) and native.takes(value))
        if native and by_native and native.passes(value):
            return "native", None
        if self.fast:
            try:
                return "fast", self.fast.first_fault(value)
            except RecursionError:
                pass
        # Explaining finds where.
        somewhere = Fault((), "schema", self.root, value)
        if by_native:
            return "native", somewhere
        return "reference", None if Reference().passes(value, self.root) else somewhere

    def places(self, faults: list[Fault]) -> list[str]:
        """Where in the plan the rules are that were broken. A `false` has no place of its own."""
        paths = ((self._paths.get(id(each.schema)), each.keyword) for each in faults if each.keyword != "schema")
        return list(dict.fromkeys(pointer((*path, keyword)) for path, keyword in paths if path is not None))

    @cached_property
    def _paths(self) -> dict[int, tuple[Step, ...]]:
        return paths_in_plan(self.root, self._definitions)

    @cached_property
    def declared(self) -> Declared:
        return Declared.at_root(self.root)

    def fault_as_written(self, value: Any) -> Fault | None:
        """For a value with Decimals in it."""
        return None if Reference().passes(value, self.root) else Fault((), "schema", self.root, value)

    def first_fault(self, value: Any) -> Fault | None:
        return self.judge(value)[1]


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

"""The fast tier: fastjsonschema's code generator, with the keywords that it gets wrong replaced.

As it comes (2.22.3), it fetches references, reads 2020-12 as draft 7, writes defaults into the value, asserts `format`,
divides floats for `multipleOf`, and uses Python's `re`, whose `$` and `\\d` are not ECMA-262's. It also writes names
and constants into source that it executes.

Here no name, pattern or constant is ever written into the generated source. The code refers to them as globals,
and only numeric bounds appear as literals. A failure is a bare `raise`: its line number says what failed, and where.
"""

from collections.abc import Callable
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from types import TracebackType
from typing import Any, NamedTuple

from fastjsonschema.draft07 import CodeGeneratorDraft07

from schemaward_inspect.text import Step

from .linking import Fault, Linked, is_additional
from .values import Choices, all_distinct

_FILENAME = "<plan>"
# CPython compiles at most 20 nested blocks, so a sub-schema below this many starts a function of its own.
_MOST_INDENT = 12
# Compiling takes about 30 µs and 5 KB a line, so far more than this would use up the compile budget or retire the
# worker. It is four times what the largest real schema needs.
_MOST_LINES = 20_000
_NUMBER = "type({variable}) in (int, float)"


class UnsupportedPlanError(Exception):
    """The plan needs `unevaluated*`, which only the other tiers have, or too much code."""


class _MismatchError(Exception):
    pass


class _Site(NamedTuple):
    """A generated line that raises or calls. Its path is of global and local names, looked up after a failure."""

    path: tuple[str, ...]
    keyword: str
    schema: Any
    variable: str


class FastValidator:
    def __init__(self, root: Linked) -> None:
        generator = _Generator()
        self.source = generator.write(root)
        self._sites = generator.sites
        exec(compile(self.source, _FILENAME, "exec"), generator.names)
        # What each function of a recursive plan made of each container, or two branches would double at each level.
        self._outcomes: dict[tuple[object, int], TracebackType | None] = {}
        for name in generator.calls if generator.is_recursive() else ():
            generator.names[name] = self._remembering(generator.names[name])
        self._check: Callable[[Any], None] = generator.names["f0"]

    def first_fault(self, value: Any) -> Fault | None:
        try:
            self._check(value)
        except _MismatchError as mismatch:
            return self._locate(mismatch.__traceback__)
        finally:
            self._outcomes.clear()
        return None

    def _remembering(self, check: Callable[[Any], None]) -> Callable[[Any], None]:
        outcomes = self._outcomes

        def remembered(value: Any) -> None:
            if type(value) is not dict and type(value) is not list:
                return check(value)
            if (key := (check, id(value))) not in outcomes:
                try:
                    check(value)
                    outcomes[key] = None
                except _MismatchError as mismatch:
                    outcomes[key] = mismatch.__traceback__
            if trace := outcomes[key]:
                raise _MismatchError().with_traceback(trace)
            return None

        return remembered

    def _locate(self, trace: TracebackType | None) -> Fault:
        path: list[Step] = []
        while trace:
            frame = trace.tb_frame
            if frame.f_code.co_filename == _FILENAME:
                site, names = self._sites[trace.tb_lineno], frame.f_locals
                path += [names[name] if name in names else frame.f_globals[name] for name in site.path]
            trace = trace.tb_next
        return Fault(tuple(path), site.keyword, site.schema, names[site.variable])


def _only_text(schema: Linked) -> str | None:
    """The string that `schema` fixes its value to, if that is all it does."""
    if not isinstance(schema, dict) or schema.keys() - {"type"} != {"const"} or not schema["const"].only_strings:
        return None
    return schema["const"].values[0] if "string" in schema.get("type", ["string"]) else None


class _Generator(CodeGeneratorDraft07):
    _definition: Any
    _variable: Any
    _code: list[str]

    def __init__(self) -> None:
        super().__init__({})
        self.sites: dict[int, _Site] = {}
        self.names: dict[str, Any] = {
            "Mismatch": _MismatchError,
            "JsonSchemaValueException": _MismatchError,
            "JsonSchemaValuesException": _MismatchError,
            "NoneType": type(None),
            "Decimal": Decimal,
            "all_distinct": all_distinct,
            "is_additional": is_additional,
        }
        # The functions that each function calls.
        self.calls: dict[str, set[str]] = {}
        self._constants = 0
        self._path: tuple[str, ...] = ()
        self._functions: dict[int, str] = {}
        self._unwritten: list[tuple[str, Linked]] = []
        self._json_keywords_to_function.update(
            {
                "$ref": lambda: self._call(self._definition["$ref"]),
                "integerLiteral": lambda: self._fail_if("type({variable}) is float", "integerLiteral"),
                "dependentRequired": self._dependent_required,
                "dependentSchemas": self._dependent_schemas,
                "prefixItems": self._prefix_items,
                "unevaluatedProperties": self._unsupported,
                "unevaluatedItems": self._unsupported,
            }
        )

    def write(self, root: Linked) -> str:
        self._function(root)
        for name, schema in self._unwritten:
            self._callees = self.calls[name] = set()
            with self.l("def {}(v0):", name):
                self.generate_func_code_block(schema, "v0", "data", clear_variables=True)
        return "\n".join(self._code)

    def is_recursive(self) -> bool:
        try:
            TopologicalSorter(self.calls).prepare()
        except CycleError:
            return True
        return False

    def l(self, line: str, *args: Any, optimize: bool = False, **fields: Any) -> Any:  # noqa: E743
        if len(self._code) >= _MOST_LINES:
            raise UnsupportedPlanError
        # The library merges equal neighbouring lines, whatever their indentation.
        return super().l(line, *args, optimize=False, **fields)

    def exc(self, msg: str, *args: Any, append_to_msg: Any = None, rule: str | None = None) -> None:
        self._site("raise Mismatch", rule or "false")

    def _generate_func_code_block(self, definition: Linked) -> None:
        written = len(self._code)
        if definition is False:
            self.exc("")
        elif self._indent > _MOST_INDENT:
            self._call(definition)
        elif definition is not True:
            for keyword in definition:
                # The rest (then, else, minContains, maxContains) are read by the keyword that they go with.
                if generate := self._json_keywords_to_function.get(keyword):
                    generate()
        if len(self._code) == written:
            self.l("pass")

    def _site(self, line: str, keyword: str) -> None:
        self.l(line)
        self.sites[len(self._code)] = _Site(self._path, keyword, self._definition, self._variable)

    def _constant(self, value: object) -> str:
        name = f"k{self._constants}"
        self._constants += 1
        self.names[name] = value
        return name

    def _function(self, schema: Linked) -> str:
        if id(schema) not in self._functions:
            self._functions[id(schema)] = name = f"f{len(self._functions)}"
            self._unwritten.append((name, schema))
        return self._functions[id(schema)]

    def _call(self, schema: Linked) -> None:
        self._callees.add(name := self._function(schema))
        self._site(name + "({variable})", "$ref")

    def _fail_if(self, condition: str, keyword: str, *operands: object) -> None:
        with self.l(f"if {condition}:", *map(self._constant, operands)):
            self.exc("", rule=keyword)

    def _inner_names(self) -> tuple[str, str]:
        """Local names for a key or index, and for the value under it."""
        level = len(self._path) + 1
        return f"i{level}", f"v{level}"

    def _descend(self, schema: Linked, step: str, variable: str) -> None:
        outer, self._path = self._path, (*self._path, step)
        self.generate_func_code_block(schema, variable, "data", clear_variables=True)
        self._path = outer

    def _member(self, schema: Linked, step: str) -> None:
        _, inner = self._inner_names()
        self.l("{} = {variable}[{}]", inner, step)
        self._descend(schema, step, inner)

    def _unsupported(self) -> None:
        raise UnsupportedPlanError

    def _choice(self, keyword: str) -> None:
        choices: Choices = self._definition[keyword]
        if choices.only_strings:
            self._fail_if("type({variable}) is not str or {variable} not in {}", keyword, choices.identities)
        else:
            self._fail_if("{variable} not in {}", keyword, choices)

    def generate_enum(self) -> None:
        self._choice("enum")

    def generate_const(self) -> None:
        self._choice("const")

    def _union(self, keyword: str, branch_by_branch: Callable[[], None]) -> None:
        """MCP spells an enum with titles as a union of constants, which may be hundreds wide."""
        texts = [_only_text(branch) for branch in self._definition[keyword]]
        if None in texts or len(allowed := frozenset(texts)) < len(texts):
            branch_by_branch()
        else:
            self._fail_if("type({variable}) is not str or {variable} not in {}", keyword, allowed)

    def generate_any_of(self) -> None:
        self._union("anyOf", super().generate_any_of)

    def generate_one_of(self) -> None:
        self._union("oneOf", super().generate_one_of)

    def generate_pattern(self) -> None:
        self._fail_if("type({variable}) is str and not {}({variable})", "pattern", self._definition["pattern"].search)

    def generate_format(self) -> None:
        self._fail_if("type({variable}) is str and {variable} not in {}", "format", self._definition["format"])

    def generate_multiple_of(self) -> None:
        self._fail_if(_NUMBER + " and {variable} not in {}", "multipleOf", self._definition["multipleOf"])

    def generate_unique_items(self) -> None:
        if self._definition["uniqueItems"]:
            self._fail_if("type({variable}) is list and not all_distinct({variable})", "uniqueItems")

    def generate_required(self) -> None:
        required = frozenset(self._definition["required"])
        self._fail_if("type({variable}) is dict and not {variable}.keys() >= {}", "required", required)

    def _dependent_required(self) -> None:
        for name, others in self._definition["dependentRequired"].items():
            condition = "type({variable}) is dict and {} in {variable} and not {variable}.keys() >= {}"
            self._fail_if(condition, "dependentRequired", name, frozenset(others))

    def _dependent_schemas(self) -> None:
        for name, schema in self._definition["dependentSchemas"].items():
            with self.l("if type({variable}) is dict and {} in {variable}:", self._constant(name)):
                self.generate_func_code_block(schema, self._variable, "data", clear_variables=True)

    def generate_properties(self) -> None:
        with self.l("if type({variable}) is dict:"):
            for name, schema in self._definition["properties"].items():
                with self.l("if {} in {variable}:", key := self._constant(name)):
                    self._member(schema, key)

    def generate_pattern_properties(self) -> None:
        key, inner = self._inner_names()
        with self.l("if type({variable}) is dict:"), self.l("for {}, {} in {variable}.items():", key, inner):
            for pattern, schema in self._definition["patternProperties"].items():
                with self.l("if {}({}):", self._constant(pattern.search), key):
                    self._descend(schema, key, inner)

    def generate_additional_properties(self) -> None:
        parent = self._definition
        schema, declared = parent["additionalProperties"], frozenset(parent.get("properties", ()))
        if schema is True:
            return
        key, inner = self._inner_names()
        with (
            self.l("if type({variable}) is dict and not {}.issuperset({variable}):", self._constant(declared)),
            self.l("for {}, {} in {variable}.items():", key, inner),
            self.l("if is_additional({}, {}):", self._constant(parent), key)
            if "patternProperties" in parent
            else self.l("if {} not in {}:", key, self._constant(declared)),
        ):
            if schema is False:
                self.exc("", rule="additionalProperties")
            else:
                self._descend(schema, key, inner)

    def _prefix_items(self) -> None:
        with self.l("if type({variable}) is list:"):
            for index, schema in enumerate(self._definition["prefixItems"]):
                with self.l("if len({variable}) > {}:", index):
                    self._member(schema, self._constant(index))

    def generate_items(self) -> None:
        schema, start = self._definition["items"], len(self._definition.get("prefixItems", ()))
        if schema is False:
            self._fail_if("type({variable}) is list and len({variable}) > {}", "items", start)
        elif schema is not True:
            index, inner = self._inner_names()
            items = f"{{variable}}[{start}:], {start}" if start else "{variable}"
            with self.l("if type({variable}) is list:"), self.l(f"for {index}, {inner} in enumerate({items}):"):
                self._descend(schema, index, inner)

    def generate_contains(self) -> None:
        parent = self._definition
        count, inner = self._inner_names()
        least = self._constant(parent.get("minContains", 1))
        with self.l("if type({variable}) is list:"):
            self.l("{} = 0", count)
            with self.l("for {} in {variable}:", inner):
                with self.l("try:"):
                    self._descend(parent["contains"], count, inner)
                self.l("except Mismatch: continue")
                self.l("{} += 1", count)
                if "maxContains" not in parent:
                    self.l("if {} >= {}: break", count, least)
            self._fail_if(f"{count} < {least}", "contains")
            if "maxContains" in parent:
                self._fail_if(count + " > {}", "contains", parent["maxContains"])

"""Small edits to a schema, as its author might make between two versions."""

import copy

_RULES = {
    "string": [{"maxLength": 20}, {"minLength": 2}, {"pattern": "^[a-z]+$"}, {"enum": ["a", "b"]}],
    "integer": [{"maximum": 50}, {"minimum": 1}, {"multipleOf": 5}],
    "number": [{"maximum": 0.5}, {"exclusiveMinimum": 0}],
    "array": [{"maxItems": 3}, {"minItems": 1}, {"uniqueItems": True}],
    "object": [{"additionalProperties": False}],
}
_NUMBERS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


def subschemas(schema):
    found = [schema] if isinstance(schema, dict) else []
    for node in found:
        held = [node.get(key) for key in ("items", "additionalProperties", "not", "then")]
        held += [each for key in ("properties", "$defs", "definitions") for each in node.get(key, {}).values()]
        held += [each for key in ("anyOf", "oneOf", "allOf") for each in node.get(key, ())]
        found += [each for each in held if isinstance(each, dict)]
    return found


def edited(random, schema):
    node = random.choice(subschemas(schema := copy.deepcopy(schema)))
    properties, kind = node.get("properties", {}), node.get("type")
    edits = [lambda: node.update(random.choice(_RULES[kind]))] * (isinstance(kind, str) and kind in _RULES)
    edits += [lambda key=key: node.pop(key) for key in (*_NUMBERS, "pattern", "enum", "required") if key in node]
    edits += [
        lambda key=key: node.update({key: abs(node[key] + random.choice([-1, 5]))}) for key in _NUMBERS if key in node
    ]
    for key in ("enum", "anyOf", "oneOf"):
        edits += [lambda key=key: node[key].pop(random.randrange(len(node[key])))] * (len(node.get(key, ())) > 1)
    edits += [lambda: node["enum"].append("more")] * ("enum" in node)
    if properties:
        name = random.choice(sorted(properties))
        edits.append(lambda: properties.update(added={"type": "string"}))
        edits.append(lambda: properties.pop(name))
        edits.append(lambda: node.update(required=sorted({*node.get("required", ()), name})))
    if isinstance(kind, str) and node is not schema:
        edits.append(lambda: node.update(type=random.choice(["string", "integer", "number", sorted({kind, "null"})])))
    if edits:
        random.choice(edits)()
    return schema


def rearranged(schema):
    """The same schema, with each property behind a reference, and all of it under an allOf."""
    schema = copy.deepcopy(schema)
    shelf = schema.setdefault("$defs", {})
    for number, name in enumerate(properties := schema.get("properties", {})):
        shelf[f"moved{number}"], properties[name] = properties[name], {"allOf": [{"$ref": f"#/$defs/moved{number}"}]}
    if "required" in schema:
        schema["allOf"] = [*schema.get("allOf", ()), *({"required": [name]} for name in schema.pop("required"))]
    return schema

"""The standard formats, for an operator who has them asserted."""

import jsonschema_rs


class Format:
    def __init__(self, name: str) -> None:
        self.name = name
        self._fits = jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True).is_valid

    def __contains__(self, text: str) -> bool:
        try:
            return self._fits(text)
        except UnicodeEncodeError:  # a lone surrogate is no character of any of them
            return False

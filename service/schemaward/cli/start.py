"""What `protect`'s entries run, as `python -I -S start.py proxy ...`.

The host's PYTHON variables are for its server, and are ignored. `site` takes a third of a start, so it is loaded only
when a module cannot be found without it.
"""

import sys


class _SiteAtNeed:
    @classmethod
    def find_spec(cls, name: str, path: object, target: object = None) -> object:
        if path is None and name not in sys.stdlib_module_names:
            import site
            from importlib.util import find_spec

            sys.meta_path.remove(cls)  # type: ignore[arg-type]
            site.main()
            return find_spec(name)
        return None


if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 3)[0])
    sys.meta_path.append(_SiteAtNeed)  # type: ignore[arg-type]
    from schemaward.cli.main import main

    main()

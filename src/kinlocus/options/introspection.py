"""What an options class says about its fields, for the command line and for `help()`."""

import ast
import inspect
import sys
from dataclasses import dataclass, fields
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, get_args, get_type_hints

from kinlocus.options.common import flag_of


@dataclass(frozen=True)
class Option:
    name: str
    annotation: Any
    help: str
    owner: type
    """The class that first declares it."""
    python_only: bool
    """Set with `field(metadata={"python_only": True})`, for data that only Python can pass."""

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def types(self) -> list[Any]:
        """The types that it allows, other than None."""
        is_union = isinstance(self.annotation, UnionType)
        return [kind for kind in get_args(self.annotation) if kind is not NoneType] if is_union else [self.annotation]


@cache
def describe_options(options_class: type) -> list[Option]:
    """Every field, the command's own first and the shared ones last."""
    lineage = options_class.__mro__[:-1]
    help_texts = {
        name: text
        for ancestor in reversed(lineage)
        for name, text in _attribute_docstrings(ancestor.__module__).get(ancestor.__name__, {}).items()
    }
    owners = {name: ancestor for ancestor in lineage for name in inspect.get_annotations(ancestor)}
    hints = get_type_hints(options_class)
    options = [
        Option(
            field.name,
            hints[field.name],
            help_texts.get(field.name, ""),
            owners[field.name],
            "python_only" in field.metadata,
        )
        for field in fields(options_class)
    ]
    return sorted(options, key=lambda option: (option.owner.__name__ == "RunOptions", lineage.index(option.owner)))


@cache
def _attribute_docstrings(module: str) -> dict[str, dict[str, str]]:
    """By class and attribute. Python discards these strings, so they come from the source."""
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {
        node.name: {
            ast.unparse(attribute.target): " ".join(str(following.value.value).split())
            for attribute, following in pairwise(node.body)
            if isinstance(attribute, ast.AnnAssign)
            and isinstance(following, ast.Expr)
            and isinstance(following.value, ast.Constant)
        }
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    }

"""Read benchopt's names, `Name[a=1,b=2]`, and shorten them."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Name(NamedTuple):
    base: str
    parameters: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Name":
        base, _, listed = text.removesuffix("]").partition("[") if "[" in text else (text, "", "")
        pairs = (pair.partition("=") for pair in re.split(r",(?=\w+=)", listed) if pair)
        return cls(base, {name: value for name, _, value in pairs})

    def without(self, *names: str) -> "Name":
        return Name(self.base, {k: v for k, v in self.parameters.items() if k not in names})

    def listed(self, names: Iterable[str] | None = None) -> str:
        """The named parameters, or all that are set."""
        if names is None:
            names = [name for name, value in self.parameters.items() if value != "None"]
        return ", ".join(
            f"{name}={self.parameters[name]}" for name in names if name in self.parameters
        )

    def __str__(self) -> str:
        listed = ",".join(f"{name}={value}" for name, value in sorted(self.parameters.items()))
        return f"{self.base}[{listed}]" if listed else self.base


def differing(names: Iterable[Name]) -> list[str]:
    """The parameters that tell these names apart; one that some lack counts only among the rest."""
    values: dict[str, set[str]] = {}
    for name in names:
        for parameter, value in name.parameters.items():
            values.setdefault(parameter, set()).add(value)
    return [parameter for parameter, seen in values.items() if len(seen) > 1]


def problem_key(dataset_name: str, objective_name: str) -> tuple[str, str]:
    """Final values compare only under one budget and precision; `exact` just adds metrics."""
    return dataset_name, str(Name.parse(objective_name).without("exact"))


def problem_titles(keys: list[tuple[str, str]]) -> list[str]:
    """Each dataset's name, with just the parameters that tell it from the others."""
    parsed = [(Name.parse(dataset), Name.parse(objective)) for dataset, objective in keys]
    titles = []
    for dataset, objective in parsed:
        of_dataset = differing(other for other, _ in parsed if other.base == dataset.base)
        of_objective = differing(other for same, other in parsed if same == dataset)
        details = ", ".join(
            filter(None, [dataset.listed(of_dataset), objective.listed(of_objective)])
        )
        titles.append(f"{dataset.base} ({details})" if details else dataset.base)
    # Two names may differ only by a parameter that one of them lacks.
    return [
        t if titles.count(t) == 1 else " ".join(key) for t, key in zip(titles, keys, strict=True)
    ]

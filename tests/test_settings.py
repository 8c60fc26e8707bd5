from dataclasses import dataclass, field

import pytest
import torch
from threadpoolctl import threadpool_info

from onlooker import OnlookerError
from onlooker.irl.runtime import limit_threads
from onlooker.irl.settings import configure


@dataclass(frozen=True, kw_only=True)
class Example:
    count: int = 1
    rate: float = 0.5
    on: bool = True
    limit: int | None = 3
    layers: tuple[int, ...] = (4,)
    table: dict[str, float] = field(default_factory=dict)


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("count", "1e3", 1000),
        ("rate", 2, 2.0),
        ("on", "False", False),
        ("on", "0", False),
        ("limit", "none", None),
        ("layers", "[64, 32]", (64, 32)),
        ("layers", "", ()),
        ("table", '{"a": 1}', {"a": 1}),
    ],
)
def test_text_becomes_the_declared_type(name, typed, meant):
    found = getattr(*configure({name: typed}, Example), name)
    assert (found, type(found)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("count", "1.5"),
        ("count", True),
        ("rate", "nan"),
        ("on", "maybe"),
        ("layers", "4,x"),
        ("table", "[1]"),
    ],
)
def test_other_values_are_refused_by_name(name, typed):
    with pytest.raises(OnlookerError, match=f"The setting {name} must be"):
        configure({name: typed}, Example)


def test_an_objects_other_settings_are_kept():
    assert configure({"count": "2"}, Example(rate=0.1)) == [Example(count=2, rate=0.1)]


def test_the_thread_limit_holds_every_pool_and_is_lifted():
    def sizes():
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}

    with limit_threads(2):
        before = sizes()
        with limit_threads(1):
            assert sizes() == {1}
        assert sizes() == before != {1}

"""The step on x. The engine carries Adam's state, so that solvers need not.

That state must follow the steps that the solver keeps, and no others. So the steps of an
iteration must form a chain that ends in the new state, and a lone step that the solver rejects
is forgotten.
"""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from benchmark_utils.engine import tree
from benchmark_utils.engine.scope import current
from benchmark_utils.engine.tree import Scalar
from benchmark_utils.problems.problem import PyTree

OPTIMIZERS = ("sgd", "adam")
# A Python bool where the answer is known while tracing, which then costs nothing to run.
Flag = Any


class Adam(NamedTuple):
    """Between iterations. `made_x`: x is where a step took it, not the start or a projection."""

    moments: PyTree
    made_x: Flag
    is_misused: Flag


class AdamChain(NamedTuple):
    """Within an iteration: the steps so far, and the x that they lead to."""

    moments: PyTree
    x: PyTree
    n_steps: Any
    is_broken: Flag
    chose_old_x: Flag


def outer_step(x: PyTree, hypergradient: PyTree, step: Scalar) -> PyTree:
    """x - step * hypergradient, or Adam's step at that rate if `outer_optimizer` is "adam"."""
    scope = current()
    scope.context.used.add("outer_step")
    chain = scope.optimizer_state
    if chain is None:
        return tree.add_scaled(x, -step, hypergradient)
    direction, moments = _adam().update(hypergradient, chain.moments)
    moved = tree.add_scaled(x, -step, direction)
    is_broken = chain.is_broken | _and(chain.n_steps > 0, _differ(x, chain.x))
    scope.optimizer_state = AdamChain(
        moments, tree.rebuilt(moved), chain.n_steps + 1, is_broken, chose_old_x=False
    )
    return moved


def initial_state(name: str, x: PyTree) -> Adam | None:
    return None if name == "sgd" else Adam(_adam().init(x), False, False)


def begin(adam: Adam, x: PyTree) -> AdamChain:
    return AdamChain(adam.moments, x, 0, False, False)


def end(adam: Adam, chain: AdamChain, x_before: PyTree, x_after: PyTree, state: PyTree) -> Adam:
    """Adam's state after an iteration that led to the solver's `state`."""
    is_kept = _holds(state, chain.x)
    is_lost, has_moved = _not(is_kept), _differ(x_after, x_before)
    is_misused = adam.is_misused | chain.is_broken | _and(is_lost, chain.n_steps > 1)
    if is_kept is True:  # Known while tracing, as for every shipped solver: nothing to compare.
        return Adam(chain.moments, adam.made_x | (has_moved is not False), is_misused)
    # An x that stays put was rejected, unless it may lie on a bound that a projection holds it at.
    is_no_bound = _or(has_moved is False, chain.chose_old_x, adam.made_x)
    is_rejected = _and(is_lost, _not(has_moved), is_no_bound)
    moments = tree.where(is_rejected, adam.moments, chain.moments)
    return Adam(moments, jnp.where(has_moved, is_kept, adam.made_x), is_misused)


def after_vmap(before: AdamChain | None, after: AdamChain | None) -> AdamChain | None:
    """Steps side by side are not a chain."""
    if before is None or after is None:
        return before
    return before._replace(is_broken=before.is_broken | jnp.any(after.n_steps > before.n_steps))


def _adam() -> Any:
    import optax  # Slow to import, and most runs do without.

    return optax.scale_by_adam()


def _differ(a: PyTree, b: PyTree) -> Flag:
    """NaN differs from nothing: a run that diverges is not at fault."""
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    return _or(*(u is not v and jnp.any(abs(u - v) > 0) for u, v in pairs))


def _holds(state: PyTree, x: PyTree) -> Flag:
    """Whether x is anywhere in the state: the x that a solver reports may be an average."""

    def holds(leaf: jax.Array) -> Flag:
        alike = [one for one in jax.tree.leaves(state) if _kind(one) == _kind(leaf)]
        return any(one is leaf for one in alike) or _or(
            *(_not(_differ(one, leaf)) for one in alike)
        )

    return _and(*map(holds, jax.tree.leaves(x)))


def _kind(leaf: Any) -> tuple[Any, ...]:
    return jnp.shape(leaf), getattr(leaf, "dtype", None)


def _not(flag: Flag) -> Flag:
    return not flag if isinstance(flag, bool) else ~flag


def _and(*flags: Flag) -> Flag:
    if any(flag is False for flag in flags):
        return False
    return reduce(lambda a, b: a & b, flags, True)


def _or(*flags: Flag) -> Flag:
    return _not(_and(*map(_not, flags)))

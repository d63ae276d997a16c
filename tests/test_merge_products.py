import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import flat
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.core import jaxpr_as_fun

from benchmark_utils.engine.backends.merge_products import merge_products

OPERATIONS = [
    jnp.matmul,
    lambda a, b: a @ b.T,
    lambda a, b: a.T @ b,
    jnp.add,
    lambda a, _: jnp.sin(2 * a),
    lambda a, _: jnp.sin(3 * a),
]


@given(
    st.lists(
        st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 30), st.integers(0, 3)),
        min_size=4,
        max_size=12,
    )
)
def test_any_program_keeps_its_results(steps):
    def function(*values):
        for operation, left, right in steps:
            values += (operation(values[left % len(values)], values[right % len(values)]),)
        return values[3::2]

    inputs = np.random.default_rng(0).uniform(-1, 1, (3, 4, 4))
    merged = jaxpr_as_fun(merge_products(jax.make_jaxpr(function)(*inputs)))
    assert flat(merged(*inputs)) == pytest.approx(flat(function(*inputs)))


def test_only_used_and_independent_products_are_stacked_in_a_loop():
    def function(z, v, data):
        def body(i, state):
            z, v = state
            (z + 1) @ data[i]
            return z @ data[i] @ data[i], v @ data[i]

        return jax.lax.fori_loop(0, 2, body, (z, v))

    merged = merge_products(
        jax.make_jaxpr(function)(np.ones((2, 3)), np.ones((5, 3)), np.ones((2, 3, 3)))
    )
    assert re.findall(r"f64\[(\d),3\] = dot_general", str(merged)) == ["7", "2"]

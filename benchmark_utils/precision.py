"""Put JAX in the precision that the user asked for."""

import threading

import jax


def in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def use_precision(dtype: str) -> None:
    jax.config.update("jax_default_matmul_precision", "highest")  # Not TF32 on a GPU.
    if in_main_thread():
        jax.config.update("jax_enable_x64", dtype == "float64")
    else:
        # The other threads of a Dask worker may be running another precision.
        jax.enable_x64.set_local(dtype == "float64")

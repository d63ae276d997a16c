# For --parallel-config, of `benchopt run` or `bilevel-bench tune`. Needs the `dask` extra.
# This starts a cluster on this machine. To join a running one, whose workers see this folder
# and its data at the same paths, replace the last two lines by `dask_address: tcp://HOST:8786`.
backend: dask
n_jobs: 2
dask_threads_per_worker: 1

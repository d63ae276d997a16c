# For --parallel-config, of `benchopt run` or `bilevel-bench tune`. Needs the `slurm` extra, and
# nodes that see this folder, its data and the Python environment at the same paths.
# Each key is a parameter of submitit's SlurmExecutor, with the prefix slurm_.
backend: submitit
slurm_time: "01:00:00"
slurm_cpus_per_task: 2
slurm_mem: 8G
slurm_array_parallelism: 64
# slurm_partition: my_partition
# slurm_gres: gpu:1
# For times that can be compared, give each run a node of one kind to itself:
# slurm_additional_parameters: {exclusive: true, constraint: my_node_type}

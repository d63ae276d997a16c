# Written by: bilevel-bench tune config/quadratics.yml --extend 2
# Budget: max_calls=20000000
# Tuned with seed 0 and 3 repetitions.
# The score of every setting is in quadratics_best_params.csv.
# NSBO: On the edge of the grid: step_size=0.00027.
# F2SA: On the edge of the grid: lmbda0=0.01.
objective:
- Bilevel Optimization: {dtype: float64, max_time: null, max_calls: 20000000}
dataset:
- simulated: {n_samples_inner: 32768, dim_outer: 10}
solver:
- AmIGO: {step_size: 0.0009, outer_ratio: 0.1}
- StocBiO: {step_size: 0.9, outer_ratio: 100.0}
- SABA: {step_size: 0.1, outer_ratio: 1.0, sampling: reshuffle}
- MA-SABA: {step_size: 0.1, outer_ratio: 1.0, sampling: reshuffle}
- MA-SOBA: {step_size: 0.01, outer_ratio: 10.0}
- SRBA: {step_size: 0.1, outer_ratio: 1.0}
- SPABA: {step_size: 0.1, outer_ratio: 1.0}
- VRBO: {step_size: 0.9, outer_ratio: 10.0}
- NSBO: {step_size: 0.00027, outer_ratio: 0.1}
- SOBA: {step_size: 0.3, outer_ratio: 1.0}
- BSA: {step_size: 1.0, outer_ratio: 1.0}
- TTSA: {step_size: 1.0, outer_ratio: 1.0}
- FSLA: {step_size: 0.1, outer_ratio: 1.0}
- MRBO: {step_size: 1.0, outer_ratio: 10.0}
- SUSTAIN: {step_size: 1.0, outer_ratio: 1.0}
- F2SA: {step_size: 0.1, outer_ratio: 0.1, lmbda0: 0.01}
- S-TFBO: {step_size: 1.0, outer_ratio: 0.1}
- LancBiO: {step_size: 1.0, outer_ratio: 1.0}
- BOME: {step_size: 1.0, outer_ratio: 1.0, n_inner_steps: 5}
- F2BA: {step_size: 1.0, outer_ratio: 1.0, n_inner_steps: 3, lmbda: 10000.0}
- MEHA: {step_size: 0.3, outer_ratio: 0.3, c0: 1.0}
- PZOBO: {step_size: 1.0, outer_ratio: 1.0, n_inner_steps: 5, n_gaussian_vectors: 2}
- ITD: {step_size_outer: 1.0, n_inner_steps: 5, step_size: 1.0, warm_start: true}
- AID: {inner_solver: lbfgs, step_size_outer: 1.0, n_inner_steps: 5, n_linear_steps: 5}
- HOAG: {tol: 0.1, n_inner_steps: 10}
- Optuna: {n_inner_steps: 1}
n-repetitions: 5
no-timeout: true
output: quadratics_best_params
seed: 1

# Written by: bilevel-bench tune config/datacleaning0_5.yml --extend 2
# Budget: max_calls=5000000
# Tuned with seed 0 and 3 repetitions.
# The score of every setting is in datacleaning0_5_best_params.csv.
# VRBO: On the edge of the grid: outer_ratio=1e-08.
# F2SA: On the edge of the grid: lmbda0=0.01.
objective:
- Bilevel Optimization: {max_time: null, max_calls: 5000000}
dataset:
- mnist: {ratio: 0.5, reg: 0.2}
solver:
- AmIGO: {step_size: 0.003, outer_ratio: 1.0e-06}
- StocBiO: {step_size: 0.03, outer_ratio: 1.0e-05}
- SABA: {step_size: 0.001, outer_ratio: 1.0e-06, sampling: reshuffle}
- MA-SABA: {step_size: 0.001, outer_ratio: 1.0e-06, sampling: reshuffle}
- MA-SOBA: {step_size: 0.001, outer_ratio: 1.0e-06}
- SRBA: {step_size: 0.003, outer_ratio: 1.0e-05, period_frac: 0.5}
- SPABA: {step_size: 0.003, outer_ratio: 1.0e-05}
- VRBO: {step_size: 0.03, outer_ratio: 1.0e-08}
- NSBO: {step_size: 0.001, outer_ratio: 1.0e-06}
- SOBA: {step_size: 0.1, outer_ratio: 1.0e-05}
- BSA: {step_size: 0.03, outer_ratio: 1.0e-06}
- TTSA: {step_size: 0.03, outer_ratio: 1.0e-06}
- FSLA: {step_size: 0.3, outer_ratio: 0.0001}
- MRBO: {step_size: 0.1, outer_ratio: 1.0e-05}
- SUSTAIN: {step_size: 0.1, outer_ratio: 1.0e-05}
- F2SA: {step_size: 0.3, outer_ratio: 1.0e-05, lmbda0: 0.01}
- S-TFBO: {step_size: 1.0, outer_ratio: 1.0e-05}
- LancBiO: {step_size: 0.3, outer_ratio: 1.0e-05}
- BOME: {step_size: 1.0, outer_ratio: 1.0e-06, n_inner_steps: 5}
- F2BA: {step_size: 0.3, outer_ratio: 1.0e-06, n_inner_steps: 3}
- MEHA: {step_size: 0.1, outer_ratio: 1.0e-07}
- PZOBO: {step_size: 0.3, outer_ratio: 1.0e-05, n_inner_steps: 5, n_gaussian_vectors: 2}
- ITD: {step_size_outer: 100000.0, n_inner_steps: 5, step_size: 0.3, warm_start: true}
- AID: {inner_solver: lbfgs, step_size_outer: 100000.0, n_inner_steps: 5, n_linear_steps: 5}
- HOAG: {tol: 1.0, n_inner_steps: 10}
n-repetitions: 5
no-timeout: true
output: datacleaning0_5_best_params
seed: 1

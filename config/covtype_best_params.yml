# Written by: bilevel-bench tune config/covtype.yml --extend 3
# Budget: max_calls=60000000
# Tuned with seed 0 and 5 repetitions.
# The score of every setting is in covtype_best_params.csv.
# SRBA: On the edge of the grid: outer_ratio=1e-06.
# SPABA: On the edge of the grid: outer_ratio=1e-06.
# ITD: On the edge of the grid: step_size_outer=3700.0.
objective:
- Bilevel Optimization: {max_time: null, max_calls: 60000000}
dataset: [covtype]
solver:
- AmIGO: {step_size: 0.1, outer_ratio: 0.0001}
- StocBiO: {step_size: 0.03, outer_ratio: 1.0e-05}
- SABA: {step_size: 0.1, outer_ratio: 0.01, sampling: reshuffle}
- MA-SABA: {step_size: 0.1, outer_ratio: 0.01, sampling: reshuffle}
- MA-SOBA: {step_size: 0.1, outer_ratio: 1.0e-05}
- SRBA: {step_size: 0.03, outer_ratio: 1.0e-06}
- SPABA: {step_size: 0.03, outer_ratio: 1.0e-06}
- VRBO: {step_size: 0.03, outer_ratio: 0.0001}
- NSBO: {step_size: 0.1, outer_ratio: 0.0001}
- SOBA: {step_size: 3.0, outer_ratio: 0.1}
- BSA: {step_size: 0.3, outer_ratio: 0.001}
- TTSA: {step_size: 1.0, outer_ratio: 0.1}
- FSLA: {step_size: 3.0, outer_ratio: 0.1}
- MRBO: {step_size: 1.0, outer_ratio: 0.1}
- SUSTAIN: {step_size: 1.0, outer_ratio: 0.1}
- F2SA: {step_size: 9.0, outer_ratio: 0.001, lmbda0: 10.0}
- S-TFBO: {step_size: 10.0, outer_ratio: 0.1}
- LancBiO: {step_size: 1.0, outer_ratio: 0.1}
- BOME: {step_size: 1.0, outer_ratio: 0.01, n_inner_steps: 5}
- F2BA: {step_size: 1.0, outer_ratio: 1.0e-05, n_inner_steps: 3}
- MEHA: {step_size: 0.3, outer_ratio: 0.001}
- PZOBO: {step_size: 1.0, outer_ratio: 0.1, n_inner_steps: 5, n_gaussian_vectors: 2}
- ITD: {step_size_outer: 3700.0, n_inner_steps: 5, step_size: 1.0, warm_start: true}
- AID: {inner_solver: lbfgs, step_size_outer: 1110.0, n_inner_steps: 5, n_linear_steps: 5}
- HOAG: {tol: 0.01, n_inner_steps: 10}
- Optuna: {n_inner_steps: 30}
n-repetitions: 5
no-timeout: true
output: covtype_best_params
seed: 1

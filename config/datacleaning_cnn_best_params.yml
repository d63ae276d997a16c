# Written by: bilevel-bench tune config/datacleaning_cnn.yml --extend 1 --final-seeds 3
# Budget: max_calls=500000
# Tuned with seed 0 and 2 repetitions.
# The score of every setting is in datacleaning_cnn_best_params.csv.
# BSA: On the edge of the grid: outer_ratio=1e-05.
# F2SA: On the edge of the grid: outer_ratio=0.1.
# S-TFBO: On the edge of the grid: outer_ratio=0.0001.
# BOME: On the edge of the grid: step_size=0.09.
# F2BA: On the edge of the grid: step_size=3.33, outer_ratio=0.001.
# ITD: On the edge of the grid: step_size_outer=1000.0, step_size=3.33.
objective:
- Bilevel Optimization: {max_time: null, max_calls: 500000}
dataset:
- mnist: {model: cnn, ratio: 0.5, reg: 0.001, width: 8}
solver:
- AmIGO: {step_size: 0.03, outer_ratio: 0.0001}
- StocBiO: {step_size: 0.3, outer_ratio: 0.001}
- SABA: {step_size: 0.1, outer_ratio: 0.0001, sampling: iid}
- MA-SABA: {step_size: 0.1, outer_ratio: 0.001, sampling: reshuffle}
- MA-SOBA: {step_size: 0.1, outer_ratio: 0.001}
- SRBA: {step_size: 0.03, outer_ratio: 0.0001}
- SPABA: {step_size: 0.03, outer_ratio: 0.0001}
- VRBO: {step_size: 0.3, outer_ratio: 0.001}
- NSBO: {step_size: 0.1, outer_ratio: 0.001}
- SOBA: {step_size: 3.0, outer_ratio: 0.001}
- BSA: {step_size: 0.1, outer_ratio: 1.0e-05}
- TTSA: {step_size: 0.3, outer_ratio: 0.0001}
- FSLA: {step_size: 3.0, outer_ratio: 0.001}
- MRBO: {step_size: 0.3, outer_ratio: 0.0001}
- SUSTAIN: {step_size: 0.3, outer_ratio: 0.001}
- F2SA: {step_size: 1.0, outer_ratio: 0.1}
- S-TFBO: {step_size: 3.0, outer_ratio: 0.0001}
- LancBiO: {step_size: 1.0, outer_ratio: 0.001}
- BOME: {step_size: 0.09, outer_ratio: 0.0001, n_inner_steps: 1}
- F2BA: {step_size: 3.33, outer_ratio: 0.001, n_inner_steps: 1}
- MEHA: {step_size: 1.0, outer_ratio: 0.0001}
- PZOBO: {step_size: 1.0, outer_ratio: 0.0001, n_inner_steps: 2, n_gaussian_vectors: 1}
- ITD: {step_size_outer: 1000.0, n_inner_steps: 2, step_size: 3.33, warm_start: true}
- AID: {inner_solver: lbfgs, step_size_outer: 10000.0, n_inner_steps: 2, n_linear_steps: 2}
- HOAG: {tol: 0.01, n_inner_steps: 2}
n-repetitions: 3
no-timeout: true
output: datacleaning_cnn_best_params
seed: 1

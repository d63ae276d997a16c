# Written by: bilevel-bench tune config/ijcnn1.yml --extend 2
# Budget: max_calls=600000000
# Tuned with seed 0 and 5 repetitions.
# The score of every setting is in ijcnn1_best_params.csv.
# F2SA: On the edge of the grid: outer_ratio=1.11.
# PZOBO: On the edge of the grid: step_size=0.125.
objective:
- Bilevel Optimization: {max_time: null, max_calls: 600000000}
dataset: [ijcnn1]
solver:
- AmIGO: {step_size: 0.5, outer_ratio: 0.3}
- StocBiO: {step_size: 0.25, outer_ratio: 0.1}
- SABA: {step_size: 0.5, outer_ratio: 1.0, sampling: reshuffle}
- MA-SABA: {step_size: 0.5, outer_ratio: 1.0, sampling: reshuffle}
- MA-SOBA: {step_size: 0.5, outer_ratio: 1.0}
- SRBA: {step_size: 1.0, outer_ratio: 1.0}
- SPABA: {step_size: 1.0, outer_ratio: 1.0}
- VRBO: {step_size: 0.0625, outer_ratio: 0.03}
- NSBO: {step_size: 0.25, outer_ratio: 0.3}
- BSA: {step_size: 0.5, outer_ratio: 0.001}
- SOBA: {step_size: 2.0, outer_ratio: 0.3}
- TTSA: {step_size: 1.0, outer_ratio: 0.03}
- FSLA: {step_size: 1.0, outer_ratio: 0.3}
- MRBO: {step_size: 1.0, outer_ratio: 0.333}
- SUSTAIN: {step_size: 1.0, outer_ratio: 0.333}
- F2SA: {step_size: 2.0, outer_ratio: 1.11, lmbda0: 10.0}
- S-TFBO: {step_size: 10.0, outer_ratio: 1.0}
- LancBiO: {step_size: 2.0, outer_ratio: 0.1}
- BOME: {step_size: 1.0, outer_ratio: 0.001}
- F2BA: {step_size: 2.0, outer_ratio: 0.03}
- MEHA: {step_size: 0.5, outer_ratio: 0.001, c0: 0.1}
- PZOBO: {step_size: 0.125, outer_ratio: 0.001, n_inner_steps: 30}
- ITD: {step_size_outer: 3330.0, step_size: 1.0, warm_start: true}
- AID: {inner_solver: lbfgs, step_size_outer: 1000.0, n_inner_steps: 20}
- HOAG: {tol: 0.1}
- Optuna: {n_inner_steps: 30}
n-repetitions: 5
no-timeout: true
output: ijcnn1_best_params
seed: 1

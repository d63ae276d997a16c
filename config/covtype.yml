# A grid for one regularization strength per class on covtype:
#   bilevel-bench tune config/covtype.yml --output my_covtype.yml
objective:
  - Bilevel Optimization[max_calls=60000000,max_time=None]
dataset:
  - covtype
solver:
  - AmIGO: &constant_steps
      step_size: [0.001, 0.003, 0.01, 0.03, 0.1]
      outer_ratio: [0.001, 0.01, 0.1, 1, 10]
  - StocBiO: *constant_steps
  - SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SOBA: *constant_steps
  - SRBA: *constant_steps
  - SPABA: *constant_steps
  - VRBO: *constant_steps
  - NSBO: *constant_steps
  - SOBA: &decaying_steps
      step_size: [0.03, 0.1, 0.3, 1, 3]
      outer_ratio: [0.001, 0.01, 0.1, 1, 10]
  - BSA: *decaying_steps
  - TTSA: *decaying_steps
  - FSLA: *decaying_steps
  - MRBO: *decaying_steps
  - SUSTAIN: *decaying_steps
  - F2SA: {<<: *decaying_steps, lmbda0: [1, 10, 100]}
  - S-TFBO: {step_size: [0.3, 1, 3, 10, 30], outer_ratio: [0.001, 0.01, 0.1, 1, 10]}
  - LancBiO: &full_batch
      step_size: [0.3, 1, 3, 10]
      outer_ratio: [0.001, 0.01, 0.1, 1]
  - BOME: {<<: *full_batch, n_inner_steps: 5}
  - F2BA: {<<: *full_batch, n_inner_steps: 3}
  - MEHA: *full_batch
  - PZOBO: {<<: *full_batch, n_inner_steps: 5, n_gaussian_vectors: 2}
  - ITD: {step_size: [0.3, 1, 3, 10], step_size_outer: [3, 10, 30, 100], warm_start: true, n_inner_steps: 5}
  - AID: {inner_solver: lbfgs, step_size_outer: [3, 10, 30, 100], n_inner_steps: 5, n_linear_steps: 5}
  - HOAG: {tol: [0.001, 0.01, 0.1], n_inner_steps: 10}
  - Optuna: {n_inner_steps: 30}
n-repetitions: 5
output: covtype

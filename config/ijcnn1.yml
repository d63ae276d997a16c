# A grid for one regularization strength per feature on ijcnn1:
#   bilevel-bench tune config/ijcnn1.yml --output my_ijcnn1.yml
objective:
  - Bilevel Optimization[max_calls=600000000,max_time=None]
dataset:
  - ijcnn1
solver:
  - AmIGO: &constant_steps
      step_size: [0.0625, 0.125, 0.25, 0.5, 1]
      outer_ratio: [0.03, 0.1, 0.3, 1, 3]
  - StocBiO: *constant_steps
  - SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SOBA: *constant_steps
  - SRBA: *constant_steps
  - SPABA: *constant_steps
  - VRBO: *constant_steps
  - NSBO: *constant_steps
  - BSA: &decaying_steps
      step_size: [0.25, 0.5, 1, 2, 4]
      outer_ratio: [0.001, 0.003, 0.01, 0.03, 0.1]
  - SOBA: {<<: *decaying_steps, outer_ratio: [0.1, 0.3, 1, 3, 10]}
  - TTSA: *decaying_steps
  - FSLA: {<<: *decaying_steps, outer_ratio: [0.1, 0.3, 1, 3, 10]}
  - MRBO: *decaying_steps
  - SUSTAIN: *decaying_steps
  - F2SA: {<<: *decaying_steps, lmbda0: [1, 10, 100]}
  - S-TFBO: {step_size: [1, 3, 10, 30, 100], outer_ratio: [0.01, 0.1, 1, 10, 100]}
  - LancBiO: &full_batch
      step_size: [0.5, 1, 2, 4]
      outer_ratio: [0.001, 0.003, 0.01, 0.03, 0.1]
  - BOME: *full_batch
  - F2BA: *full_batch
  - MEHA: {<<: *full_batch, c0: [1, 10, 100]}
  - PZOBO: {<<: *full_batch, n_inner_steps: 30}
  - ITD: {step_size: [0.5, 1, 2, 4], step_size_outer: [10, 30, 100, 300, 1000], warm_start: true}
  - AID: {inner_solver: lbfgs, step_size_outer: [10, 30, 100, 300, 1000], n_inner_steps: 20}
  - HOAG: {tol: [0.001, 0.01, 0.1]}
  - Optuna: {n_inner_steps: [10, 30, 100]}
n-repetitions: 5
output: ijcnn1

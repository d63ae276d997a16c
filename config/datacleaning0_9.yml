# A grid for cleaning MNIST with a linear model, at a corruption of 90 %:
#   bilevel-bench tune config/datacleaning0_9.yml --output my_datacleaning0_9.yml
objective:
  - Bilevel Optimization[max_calls=5000000,max_time=None]
dataset:
  - mnist[ratio=0.9]
solver:
  - AmIGO: &constant_steps
      step_size: [0.001, 0.003, 0.01, 0.03, 0.1]
      outer_ratio: [1.0e-6, 1.0e-5, 0.0001, 0.001, 0.01]
  - StocBiO: *constant_steps
  - SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SOBA: *constant_steps
  - SRBA: {<<: *constant_steps, period_frac: [0.5, 16, 512]}
  - SPABA: *constant_steps
  - VRBO: *constant_steps
  - NSBO: *constant_steps
  - SOBA: &decaying_steps
      step_size: [0.003, 0.01, 0.03, 0.1, 0.3]
      outer_ratio: [1.0e-7, 1.0e-6, 1.0e-5, 0.0001, 0.001]
  - BSA: *decaying_steps
  - TTSA: *decaying_steps
  - FSLA: *decaying_steps
  - MRBO: *decaying_steps
  - SUSTAIN: *decaying_steps
  - F2SA: {<<: *decaying_steps, lmbda0: [1, 10, 100]}
  - S-TFBO: {step_size: [0.1, 0.3, 1, 3, 10], outer_ratio: [1.0e-5, 0.0001, 0.001, 0.01, 0.1]}
  - LancBiO: &full_batch
      step_size: [0.03, 0.1, 0.3, 1]
      outer_ratio: [1.0e-7, 1.0e-6, 1.0e-5, 0.0001]
  - BOME: {<<: *full_batch, n_inner_steps: 5}
  - F2BA: {<<: *full_batch, n_inner_steps: 3}
  - MEHA: *full_batch
  - PZOBO: {<<: *full_batch, n_inner_steps: 5, n_gaussian_vectors: 2}
  - ITD: {step_size: [0.03, 0.1, 0.3, 1], step_size_outer: [10000, 100000, 1.0e+6, 1.0e+7], warm_start: true, n_inner_steps: 5}
  - AID: {inner_solver: lbfgs, step_size_outer: [10000, 100000, 1.0e+6, 1.0e+7], n_inner_steps: 5, n_linear_steps: 5}
  - HOAG: {tol: [0.001, 0.01, 0.1], n_inner_steps: 10}
n-repetitions: 3
output: datacleaning0_9

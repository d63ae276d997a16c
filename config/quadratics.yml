# A grid for the quadratic, at the sizes of the papers:
#   bilevel-bench tune config/quadratics.yml --output my_quadratics.yml
objective:
  - Bilevel Optimization[max_calls=20000000,max_time=None,dtype=float64]
dataset:
  - simulated[n_samples_inner=32768,n_samples_outer=1024,dim_inner=100,dim_outer=10]
solver:
  - AmIGO: &constant_steps
      step_size: [0.003, 0.01, 0.03, 0.1, 0.3]
      outer_ratio: [0.1, 1, 10, 100, 1000]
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
      outer_ratio: [0.01, 0.1, 1, 10, 100]
  - BSA: *decaying_steps
  - TTSA: *decaying_steps
  - FSLA: *decaying_steps
  - MRBO: *decaying_steps
  - SUSTAIN: *decaying_steps
  - F2SA: {<<: *decaying_steps, lmbda0: [1, 10, 100]}
  - S-TFBO: {step_size: [0.3, 1, 3, 10, 30], outer_ratio: [0.01, 0.1, 1, 10, 100]}
  - LancBiO: &full_batch
      step_size: [0.1, 0.3, 1, 3]
      outer_ratio: [0.1, 0.3, 1, 3, 10]
  - BOME: {<<: *full_batch, n_inner_steps: 5}
  - F2BA: {<<: *full_batch, n_inner_steps: 3, lmbda: [10, 100, 1000]}
  - MEHA: {<<: *full_batch, c0: [1, 10, 100]}
  - PZOBO: {<<: *full_batch, n_inner_steps: 5, n_gaussian_vectors: 2}
  - ITD: {step_size: [0.1, 0.3, 1, 3], step_size_outer: [0.1, 0.3, 1, 3], warm_start: true, n_inner_steps: 5}
  - AID: {inner_solver: lbfgs, step_size_outer: [0.1, 0.3, 1, 3], n_inner_steps: 5, n_linear_steps: 5}
  - HOAG: {tol: [0.001, 0.01, 0.1], n_inner_steps: 10}
  - Optuna: {n_inner_steps: [10, 30, 100]}
n-repetitions: 3
output: quadratics

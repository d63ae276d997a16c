# A grid for cleaning MNIST with a CNN, at a corruption of 50 %:
#   bilevel-bench tune config/datacleaning_cnn.yml --output my_datacleaning_cnn.yml
objective:
  - Bilevel Optimization[max_calls=500000,max_time=None]
dataset:
  - mnist[ratio=0.5,model=cnn]
solver:
  - AmIGO: &constant_steps
      step_size: [0.03, 0.1, 0.3, 1]
      outer_ratio: [0.0001, 0.001, 0.01]
  - StocBiO: *constant_steps
  - SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SABA: {<<: *constant_steps, sampling: [iid, reshuffle]}
  - MA-SOBA: *constant_steps
  - SRBA: *constant_steps
  - SPABA: *constant_steps
  - VRBO: *constant_steps
  - NSBO: *constant_steps
  - SOBA: &decaying_steps
      step_size: [0.1, 0.3, 1, 3]
      outer_ratio: [0.0001, 0.001, 0.01]
  - BSA: *decaying_steps
  - TTSA: *decaying_steps
  - FSLA: *decaying_steps
  - MRBO: *decaying_steps
  - SUSTAIN: *decaying_steps
  - F2SA: *decaying_steps
  - S-TFBO: {step_size: [1, 3, 10], outer_ratio: [0.001, 0.01, 0.1]}
  - LancBiO: &full_batch
      step_size: [0.3, 1]
      outer_ratio: [0.0001, 0.001]
  - BOME: {<<: *full_batch, n_inner_steps: 1}
  - F2BA: {<<: *full_batch, n_inner_steps: 1}
  - MEHA: *full_batch
  - PZOBO: {<<: *full_batch, n_inner_steps: 2, n_gaussian_vectors: 1}
  - ITD: {step_size: [0.3, 1], step_size_outer: [1000, 10000], warm_start: true, n_inner_steps: 2}
  - AID: {inner_solver: lbfgs, step_size_outer: [1000, 10000], n_inner_steps: 2, n_linear_steps: 2}
  - HOAG: {tol: 0.01, n_inner_steps: 2}
n-repetitions: 2
output: datacleaning_cnn

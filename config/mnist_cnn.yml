# Cleaning MNIST with a CNN, and the same training without cleaning: at outer_ratio=1e30 the
# sample weights do not move. Much longer runs overfit the validation set. About 3 minutes.
objective:
  - Bilevel Optimization[max_calls=3000000,max_time=None]
dataset:
  - mnist[ratio=0.5,model=cnn]
solver:
  - MA-SOBA[step_size=0.1,outer_ratio=[0.01,1e30],momentum=1]
n-repetitions: 3
output: mnist_cnn

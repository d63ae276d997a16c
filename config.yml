plots:
  - convergence
  - leaderboard
plot_configs:
  Against time:
    plot_kind: convergence
    scale: loglog
    with_quantiles: true
  Leaderboard:
    plot_kind: leaderboard

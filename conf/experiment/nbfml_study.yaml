# @package _global_
# With -m: NbFML and both baselines at each budget, over five seeds. Each pair has its own tuned rates.
defaults:
  - nbfml
  - /arm: nbfml
  - /budget: eps50
  - /tuned: ${arm}_${budget}
  - override /network: analytic  # with no deadline, the network changes no accuracy

hydra:
  sweeper:
    params:
      arm: nbfml,nbfl_mixed,nbfl
      budget: no_noise,eps100,eps50
      seed: range(5)

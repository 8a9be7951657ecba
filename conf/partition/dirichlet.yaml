_target_: sagsin_cosim.learning.partitions.Dirichlet
alpha: 0.5  # smaller is more uneven

_target_: sagsin_cosim.learning.partitions.Iid
samples: null  # for each client; null: an equal share of all

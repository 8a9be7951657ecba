_target_: sagsin_cosim.learning.partitions.ByGroup
labels: null  # {GROUP: [CLASS, ...]}; null: the classes in order, cut evenly over the groups

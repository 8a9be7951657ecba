_target_: sagsin_cosim.learning.partitions.Shards
per_client: 2

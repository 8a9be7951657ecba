# `make keys` writes the values, which are the class's defaults.
_target_: sagsin_cosim.learning.hosts.cluster.Ray
address: null
workers: null
gpus: null
wait: 60.0

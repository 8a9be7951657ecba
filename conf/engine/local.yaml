_target_: sagsin_cosim.learning.hosts.local.Local

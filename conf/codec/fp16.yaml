_target_: sagsin_cosim.federation.codecs.Float16

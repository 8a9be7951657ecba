_target_: sagsin_cosim.federation.codecs.Qsgd
bits: 4
bucket: 512

_target_: sagsin_cosim.federation.codecs.TopK
fraction: 0.02
half: false
error_feedback: true

_target_: sagsin_cosim.federation.selection.Random
ratio: 1.0
warmup_rounds: 0

_target_: sagsin_cosim.federation.selection.ProportionalFair
ratio: 1.0
warmup_rounds: 0

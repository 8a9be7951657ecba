_target_: sagsin_cosim.learning.models.Mlp
hidden: [32]

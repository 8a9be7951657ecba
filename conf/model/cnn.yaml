_target_: sagsin_cosim.learning.models.Cnn
channels: [8, 16]
hidden: [64]

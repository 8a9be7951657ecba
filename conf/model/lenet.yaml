_target_: sagsin_cosim.learning.models.standard.LeNet

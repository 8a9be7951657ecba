_target_: sagsin_cosim.learning.tasks.regression.Regression

_target_: sagsin_cosim.learning.tasks.classification.Classification

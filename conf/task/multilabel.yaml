_target_: sagsin_cosim.learning.tasks.multilabel.Multilabel

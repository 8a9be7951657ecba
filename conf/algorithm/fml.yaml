_target_: sagsin_cosim.learning.algorithms.Fml
meta_lr: 0.3  # β; the inner rate α is train.lr
rule: article  # article: θ ← φ − β·g. maml: θ ← θ − β·g
second_order: false
clip: 2.0  # on each query sample's gradient; null: none
query_fraction: 0.2

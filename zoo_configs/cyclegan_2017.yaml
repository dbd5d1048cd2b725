# Zhu et al. 2017: least-squares critics on pixels, with cycle and identity losses, and Adam
variant: cyclegan
backbone: none
# The paper's weights are 10 and 5, beside a least-squares loss that is twice ours.
cycle_weight: 10
identity_weight: 5
adversarial_weight: 2
optimizer: adam
learning_rate: 2e-4
momentum: 0.5
decay: 0.5
updates: alternating
average: 0

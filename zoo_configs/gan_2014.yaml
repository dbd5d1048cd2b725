# Goodfellow et al. 2014 on MNIST: maxout critic, dropout and momentum SGD
variant: gan
steps: 125000
network: maxout
latent_size: 100
batch_size: 100
optimizer: sgd
# The authors' code halves the critic's loss and uses 0.1 for both networks.
learning_rate: 0.1
critic_learning_rate: 0.05
momentum: 0.5
final_momentum: 0.7
ramp_steps: 125000
# The rates are divided by 1.000004 at each step.
half_life: 173287
decay: 0
# Training is theirs, but the export has averaged weights, which they did not use.
average: 0.05
augment: off

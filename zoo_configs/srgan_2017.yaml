# Ledig et al. 2017, SRGAN-MSE: squared pixel error, a thousandth of the GAN loss, and Adam
variant: srgan
backbone: none
mse_weight: 1
adversarial_weight: 0.001
batch_size: 16
optimizer: adam
learning_rate: 1e-4
momentum: 0.9
updates: alternating
average: 0

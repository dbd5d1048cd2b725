# Isola et al. 2017: a PatchGAN critic on pixels, 100 times the L1 loss, and Adam
variant: pix2pix
backbone: none
l1_weight: 100
optimizer: adam
learning_rate: 2e-4
momentum: 0.5
updates: alternating
average: 0

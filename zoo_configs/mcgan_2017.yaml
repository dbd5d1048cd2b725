# Mroueh, Sercu and Goel 2017: DCGAN networks, clipped weights and RMSProp (slow)
variant: mcgan
network: dcgan
latent_size: 100
batch_size: 64
bound: clip
clip: 0.01
features: 128
rank: 16
critic_steps: 5
updates: alternating
optimizer: rmsprop
learning_rate: 5e-5
momentum: 0
decay: 0
average: 0
augment: off

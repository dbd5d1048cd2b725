# The pretrained mnist/best, before gan_frechet fine-tunes it
dataset: mnist
variant: gan
conditional: true
batch_size: 128
gate_scale: 100
steps: 48000

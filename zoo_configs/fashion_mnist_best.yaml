# The pretrained fashion_mnist/best, before gan_frechet fine-tunes it
dataset: fashion_mnist
variant: gan
conditional: true
batch_size: 128
gate_scale: 100
steps: 128000

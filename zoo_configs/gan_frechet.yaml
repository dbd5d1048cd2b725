# With --init_from, fine-tunes a thumbnail generator on the Fréchet distance alone
variant: gan
frechet_weight: 1
adversarial_weight: 0
anchor: 0
augment: "off"
batch_size: 64
learning_rate: 0.0002
weight_decay: 0
decay: 0.6
average: 0.2
steps: 800

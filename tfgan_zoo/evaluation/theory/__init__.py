"""The claims of the GAN and McGan papers, as experiments on the zoo's own variants."""

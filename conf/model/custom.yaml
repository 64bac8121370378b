name: custom
_target_: null # module.function: a NumPyro model whose first argument is the data
arguments: {} # Its other arguments, by name
parameters: {} # The truth of a mock, and the value of whatever is not free
free: null # Every latent site

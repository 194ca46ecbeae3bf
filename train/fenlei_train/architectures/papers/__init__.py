"""The networks of Huang (2016) and Li et al. (2018), and the rivals that they are compared with."""

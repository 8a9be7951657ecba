"""The engine for any module whose forward pass makes the same calls for every batch of one size.

`recording` takes down those calls as a graph. `rewriting` puts faster ones in the place of some, from `layers`,
`winograd` and `dropout`. `program` runs the result, and autograd goes back through it. `compiler` does all that for
each size of batch, and `engine` is the door.
"""

"""The engine for any module whose forward pass makes the same calls for every batch of one size.

`recording` takes down those calls as a graph. `rewriting` puts faster ones in the place of some, from `layers` and
`dropout`. `program` runs the result, and autograd goes back through it. `engine` is the door.
"""

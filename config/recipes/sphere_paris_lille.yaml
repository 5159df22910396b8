# Its outdoor blocks are 10/3 times as large as the indoor ones, and so are these cells.
extends: sphere_scannet
architecture: {radius_m: 0.15, height_unit_m: 3, colour: false}
epochs: 100

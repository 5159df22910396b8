extends: sphere_indoor
architecture: {radius_m: 0.2, height_unit_m: 3, colour: false}
epochs: 30
joined: 0

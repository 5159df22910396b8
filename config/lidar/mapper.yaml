# A LiDAR sees further than a depth camera, and more sparsely.
/**:
  ros__parameters:
    voxel_size_m: 0.1
    max_range_m: 30.0

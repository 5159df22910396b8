# The parts of a Nav2 parameter file that read pvmap's grid and keep-out mask. Nav2 may run in any
# namespace. If pvmap has one too, use costmap_namespace.yaml.
# Start nav2_map_server's costmap_filter_info_server, under a lifecycle manager, beside Nav2.
"**":  # any namespace, or none. With a slash in front, nav2_bringup could not put it in one
  global_costmap:
    ros__parameters:
      global_frame: map
      track_unknown_space: true
      plugins: [static_layer, inflation_layer]  # add an obstacle layer: the grid is slow for people
      filters: [keepout_filter, keepout_inflation]  # or only the robot's centre would keep out
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /pvmap/map/grid
        map_subscribe_transient_local: true
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
      keepout_filter:
        plugin: nav2_costmap_2d::KeepoutFilter
        filter_info_topic: /costmap_filter_info
      keepout_inflation:
        plugin: nav2_costmap_2d::InflationLayer

  planner_server:
    ros__parameters:
      planner_plugins: [GridBased]
      GridBased:
        plugin: nav2_navfn_planner::NavfnPlanner
        allow_unknown: false
        tolerance: 0.15

  costmap_filter_info_server:
    ros__parameters:
      type: 0  # keep-out
      filter_info_topic: /costmap_filter_info
      mask_topic: /pvmap/map/keepout
      base: 0.0
      multiplier: 1.0

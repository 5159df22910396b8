# With costmap.yaml, all that Nav2 needs to drive the robot of simulation.launch.py.
"**":
  global_costmap:
    ros__parameters:
      robot_radius: 0.2  # as pvmap's robot_radius_m
      resolution: 0.05
      always_send_full_costmap: true
      # To wait for the robot to find itself. The first /clock moves time from 1970 to today.
      initial_transform_timeout: 4000000000.0

  local_costmap:
    ros__parameters:
      global_frame: odom
      rolling_window: true
      width: 3
      height: 3
      resolution: 0.05
      update_frequency: 5.0
      robot_radius: 0.18  # less than the planner's, or the controller would refuse its paths
      plugins: [static_layer, inflation_layer]  # a real robot adds its own obstacle layer
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /pvmap/map/grid
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer

  controller_server:
    ros__parameters:
      odom_topic: pvmap/base/odom
      enable_stamped_cmd_vel: true
      controller_frequency: 10.0
      costmap_update_timeout: 2.0
      failure_tolerance: 1.0
      controller_plugins: [FollowPath]
      progress_checker_plugins: [progress_checker]
      goal_checker_plugins: [position, heading]  # see drive_and_face.xml
      progress_checker:
        plugin: nav2_controller::SimpleProgressChecker
        required_movement_radius: 0.2
        movement_time_allowance: 15.0
      position:
        plugin: nav2_controller::SimpleGoalChecker
        xy_goal_tolerance: 0.12
        yaw_goal_tolerance: 3.2
      heading:
        plugin: nav2_controller::SimpleGoalChecker
        xy_goal_tolerance: 0.3
        yaw_goal_tolerance: 0.15
      FollowPath:
        plugin: nav2_regulated_pure_pursuit_controller::RegulatedPurePursuitController
        lookahead_dist: 0.35  # a longer one cuts corners
        rotate_to_heading_angular_vel: 0.8
        rotate_to_heading_min_angle: 0.5
        transform_tolerance: 0.5

  behavior_server:
    ros__parameters:
      enable_stamped_cmd_vel: true

  bt_navigator:
    ros__parameters:
      odom_topic: pvmap/base/odom
      navigators: [navigate_to_pose]
      navigate_to_pose:
        plugin: nav2_bt_navigator::NavigateToPoseNavigator
      bt_loop_duration: 100  # these three are in milliseconds, and allow for a busy machine
      default_server_timeout: 2000
      wait_for_service_timeout: 10000

# What simulation.launch.py changes in pvmap.rviz. Entries of lists are matched by name.
Visualization Manager:
  Displays:
    - {Name: Grid for Nav2, Enabled: true}
    - {Name: Keep out, Enabled: true}
    - Class: rviz_default_plugins/Path
      Name: Plan
      Enabled: true
      Topic: {Value: plan, Depth: 1, Durability Policy: Volatile}
      Color: 0; 240; 255
      Line Style: Billboards
      Line Width: 0.05
      Offset: {X: 0, Y: 0, Z: 0.03}
  Tools:
    - {Class: rviz_default_plugins/SetGoal, Name: Goal, Topic: {Value: goal_pose}}
  Views:
    # The same view, but the mouse turns it about a point that is further away.
    Current: {Distance: 16, Focal Point: {X: 2.79, Z: -5.45}}

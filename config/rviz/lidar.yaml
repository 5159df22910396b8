# What lidar.launch.py changes in pvmap.rviz. Entries of lists are matched by name.
Visualization Manager:
  Displays:
    - {Name: Map by label, Size (m): 0.14}
    - {Name: Map by colour, Size (m): 0.14}
    - {Name: Path, Enabled: true}
    - {Name: Live overlay, Enabled: false}
  Views:
    # The same view, but the mouse turns it about a point that is further away.
    Current: {Distance: 40, Focal Point: {X: 13.95, Z: -27.23}}

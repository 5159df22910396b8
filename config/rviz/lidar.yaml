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
Window Geometry:
  # The same panels, with the live overlay closed.
  QMainWindow State: "000000ff00000000fd00000001000000000000014800000329fc0200000003fb0000000c\
    004c006500670065006e00640100000000000001160000002800fffffffb000000100044\
    006900730070006c006100790073010000011c0000020d0000002800fffffffb00000018\
    004c0069007600650020006f007600650072006c00610079000000026b000000be000000\
    2800ffffff0000044c0000032900000004000000040000000800000008fc000000010000\
    0002000000010000000a0054006f006f006c00730100000000ffffffff00000000000000\
    00"

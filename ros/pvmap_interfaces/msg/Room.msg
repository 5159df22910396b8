# A room, or one area of an open plan. Lengths are in metres, in the frame of the response's header.

uint32 id
string name                     # the user's, or else its kind
string kind                     # such as "kitchen", or "room" if nothing tells
uint32 storey                   # from 0 for the lowest

geometry_msgs/Point centre      # on the floor
float64 area_m2
geometry_msgs/Polygon outline   # on the floor, anticlockwise
geometry_msgs/Polygon[] holes

uint32[] neighbour_ids          # the rooms that it leads to
uint32[] open_to_ids            # those of them with which it shares an open plan

bool has_goal                   # false if the robot cannot get into it
geometry_msgs/PoseStamped goal  # on its floor, ready for Nav2

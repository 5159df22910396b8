# One object of the map. Lengths are in metres, in the frame of the response's header.

uint32 id
string name                     # of its class, such as "chair"
uint8 label                     # the id of its class
string own_name                 # that the user has given to it
string[] taught                 # the taught names that fit it
float64 confidence              # in its class, from 0 to 1

float64 score                   # how well it fits the request's text, from 0.5 to 1; or 0
float64 distance_m              # from the response's start, if it has one

geometry_msgs/Pose pose         # of its upright box: x lies along the longer side, and z points up
geometry_msgs/Vector3 size      # the box's length, width and height

bool has_goal                   # false if the robot cannot get near it
geometry_msgs/PoseStamped goal  # on the floor and facing it, ready for Nav2

uint32 room_id                  # 0 if it is in none
string room                     # that room's name
uint32 on_id                    # the object that it stands on, or 0
uint32[] near_ids               # the objects next to it

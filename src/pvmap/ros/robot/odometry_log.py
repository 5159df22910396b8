"""The recent poses of another program's odometry."""

from nav_msgs.msg import Odometry

from pvmap.geometry.trajectory import Trajectory
from pvmap.recordings.messages import decode_pose, decode_stamp, is_lost

KEPT_POSES = 2000


def log_odometry(log: Trajectory, odometry: Odometry) -> None:
    """Adds a pose to a bounded log, or clears the log if the odometry is lost."""
    if is_lost(odometry):  # nothing is interpolated across it
        log.stamps_ns.clear()
        log.poses.clear()
    else:
        log.overwrite(decode_stamp(odometry.header), decode_pose(odometry.pose.pose))
        log.keep_last(KEPT_POSES)

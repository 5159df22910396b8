"""Reading a running robot's TF, odometry and IMU."""

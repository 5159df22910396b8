"""A driver for the Kinect V2, built on libfreenect2."""

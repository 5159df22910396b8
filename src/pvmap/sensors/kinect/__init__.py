"""The Kinect V2, through libfreenect2."""

"""Readers of point cloud files: PLY, PCD, LAS, LAZ and KITTI scans."""

"""Finds where one set of posed anchors lies in another, from any viewpoint and in other light."""

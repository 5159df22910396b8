"""Exports a map for other programs and for people: point files, a mesh, a picture and a viewer."""

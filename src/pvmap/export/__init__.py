"""A map in forms for other programs: point files, a mesh, a picture and a viewer."""

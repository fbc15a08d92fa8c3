"""Pictures without OpenGL: ray casting, scenery, and a 2-D canvas."""

"""Published layouts, users' folders, generated shapes and the cache. Imports no TensorFlow."""

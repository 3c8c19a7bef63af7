"""The two papers' networks, as subclassed Keras models written in `keras.ops`."""

"""Shape files, sampling, spectra and rendering. Imports no TensorFlow."""

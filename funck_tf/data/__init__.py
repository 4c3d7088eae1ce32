"""Tables, schemas, splits and batches. Nothing here imports TensorFlow."""

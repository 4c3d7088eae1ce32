"""The Keras layers and TensorFlow Probability distributions that models are made of."""

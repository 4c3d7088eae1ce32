"""From a trained model to a version that TF Serving loads: write, validate, bless and push."""

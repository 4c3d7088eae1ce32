"""The steps of `Schema.infer`."""

"""The one gate that every route to a score passes: each image, and then each batch of eyes."""

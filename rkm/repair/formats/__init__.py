"""Writing an image file again with new pixels, and with all else that it carried."""

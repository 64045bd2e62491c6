"""Every way to damage an image on purpose."""

"""The REST service, its storage and its front ends."""

"""The kernel machine on centres, which holds no training row and takes linear time."""

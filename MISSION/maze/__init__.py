"""A hand-written policy for the mazes of Gymnasium-Robotics."""

"""What the passes for launches with both cube and vector work share."""

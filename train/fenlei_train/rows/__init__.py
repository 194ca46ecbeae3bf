"""Labelled rows: their split into train and dev, and the copies that training adds."""

"""What actuators are made of, a file for each kind. `base.py` says how to add one."""

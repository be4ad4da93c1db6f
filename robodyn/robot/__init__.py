"""A robot as links, a transmission, actuators and stops, and the integrator that moves it."""

"""Breaks a real cluster in seeded ways while it works, and checks that nothing is lost."""

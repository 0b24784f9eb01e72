"""scikit-learn estimators, and the boundary to frames made in Python."""

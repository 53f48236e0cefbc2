"""The default fit, the hand paper's fit, and corrections."""

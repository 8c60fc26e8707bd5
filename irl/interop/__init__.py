"""Policies and rewards in other tools' forms: Stable-Baselines3 and ONNX."""

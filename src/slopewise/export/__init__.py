"""A model as SQL, Python or ONNX. `scoring.py` walks the design, and a writer spells the result."""

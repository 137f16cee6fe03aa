"""The native back end: a program becomes a few fused loops, compiled by LLVM through llvmlite.

nodes        arrays as formulas over indices, in which slices, transposes and broadcasts cost nothing
lowering     each instruction as nodes, or left to NumPy   (building.py and pieces.py make them)
kernels      which nodes are stored, and the loop that computes each
schedule     which loops run together on a few rows at a time, and where their results go
assembly     a loop as LLVM's text, in vectors      (arithmetic.py has each op)
runtime      compiling, threads, and NumPy's own inner loops
emitter      the Python that calls it all           (listing.py writes the loops out for people)
"""

"""Random tensor programs, which must agree across NumPy, the evaluator, both engines and the compiler's options."""

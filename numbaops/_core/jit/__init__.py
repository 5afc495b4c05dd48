"""Extensions to the Numba compiler. All LLVM code and all use of Numba internals is here."""

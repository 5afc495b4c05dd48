"""What every op shares: arguments, dispatch, compilation, threads and the matrix product."""

"""Matrix products in 16-bit integers, for CPUs that have AVX2 and nothing newer.

There one instruction multiplies 16 pairs of such integers, against 8 of floats, and weights take half the bytes. Each
row of both operands is scaled to a length just under 2^15 and rounded. By the Cauchy-Schwarz inequality no sum can
then overflow 32 bits, so sums are exact, and the same in any order, batch or number of threads. The rounding costs
about 3e-4 of a typical result, an eighth of what bfloat16's does.
"""

// nvcc compiles this file to the image that the back end loads.
#define TUTTI_HAS_DOUBLE
#define TUTTI_KERNEL extern "C" __global__
#define TUTTI_FUNCTION static inline __device__
#define TUTTI_GLOBAL
#define TUTTI_THREAD ((Word)blockIdx.x * blockDim.x + threadIdx.x)
#define TUTTI_BITS_OF(value) __float_as_uint(value)
#define TUTTI_FLOAT_OF(bits) __uint_as_float(bits)
#define TUTTI_DOUBLE_OF(bits) __longlong_as_double((long long)(bits))
typedef unsigned long long Word;

#include "device/kernels.h"

// nvcc compiles this file to the image that the back end loads.
#include "device/kernels.h"

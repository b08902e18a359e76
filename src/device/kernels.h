// The arithmetic that tutti does on a device. It is written in what OpenCL C and C++ have in common, so that one text
// serves every back end, and tests can run it on the host.
//
// Each result has the bits that the host's own loops give, but for the payload of a NaN. So no product may be fused
// with a sum: the C++ compilers are told that by a flag.
//
// A place in memory is two parameters, a pointer and an offset in bytes. Every other parameter is a `Word`. A kernel
// may be run on more threads than it needs.
#ifndef TUTTI_DEVICE_KERNELS_H
#define TUTTI_DEVICE_KERNELS_H

// NOLINTBEGIN(modernize-use-using, modernize-use-auto): OpenCL C has neither

#if defined(__OPENCL_VERSION__)

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define TUTTI_HAS_DOUBLE
#endif
#define TUTTI_KERNEL __kernel
#define TUTTI_FUNCTION static inline
#define TUTTI_GLOBAL __global
#define TUTTI_THREAD get_global_id(0)
#define TUTTI_BITS_OF(value) as_uint(value)
#define TUTTI_FLOAT_OF(bits) as_float(bits)
#define TUTTI_DOUBLE_OF(bits) as_double(bits)
typedef ulong Word;

#elif !defined(TUTTI_KERNEL)  // a back end that includes this file defines the macros and `Word` first

#include <bit>
#include <cstdint>

#define TUTTI_HAS_DOUBLE
#define TUTTI_KERNEL inline
#define TUTTI_FUNCTION inline
#define TUTTI_GLOBAL
#define TUTTI_THREAD running_thread
#define TUTTI_BITS_OF(value) std::bit_cast<Bits>(value)
#define TUTTI_FLOAT_OF(bits) std::bit_cast<float>(bits)
#define TUTTI_DOUBLE_OF(bits) std::bit_cast<double>(bits)
#define TUTTI_ON_HOST

namespace tutti::detail::gpu::code {

typedef std::uint64_t Word;

/// On the host, a loop calls a kernel once for each value of this.
inline thread_local Word running_thread = 0;

#endif

typedef unsigned char Byte;
typedef unsigned short HalfBits;
typedef unsigned int Bits;

enum { type_float16, type_bfloat16, type_float32, type_float64 };

/// Squares are added in pieces of so many elements. In a piece, element `i` belongs to lane `i % lane_count`.
enum { piece_length = 65536, lane_count = 256 };

TUTTI_FUNCTION Bits shift_to_even(Bits bits, Bits shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1U)) >> shift;
}

TUTTI_FUNCTION HalfBits round_to_float16(float value) {
    const Bits whole = TUTTI_BITS_OF(value);
    const Bits magnitude = whole & 0x7fffffffU;
    Bits rounded = 0;
    if (magnitude > 0x7f800000U) {  // NaN
        rounded = 0x7e00U | (magnitude >> 13 & 0x3ffU);
    } else if (magnitude >= 0x47800000U) {  // 2^16 and above
        rounded = 0x7c00U;
    } else if (magnitude >= 0x38800000U) {  // 2^-14 and above: a normal number
        rounded = shift_to_even(magnitude - (112U << 23), 13);
    } else if (magnitude >= 0x33000000U) {  // 2^-25 and above: a multiple of 2^-24
        rounded = shift_to_even((magnitude & 0x7fffffU) | 0x800000U, 126 - (magnitude >> 23));
    }
    return (HalfBits)((whole >> 16 & 0x8000U) | rounded);
}

TUTTI_FUNCTION HalfBits round_to_bfloat16(float value) {
    const Bits whole = TUTTI_BITS_OF(value);
    if ((whole & 0x7fffffffU) > 0x7f800000U) return (HalfBits)(whole >> 16 | 0x40U);  // NaN
    return (HalfBits)shift_to_even(whole, 16);
}

TUTTI_FUNCTION float widen_float16(Bits bits) {
    const Bits sign_bit = (bits & 0x8000U) << 16;
    const Bits magnitude = bits & 0x7fffU;
    if (magnitude >= 0x7c00U) return TUTTI_FLOAT_OF(sign_bit | 0x7f800000U | magnitude << 13);
    if (magnitude >= 0x0400U) return TUTTI_FLOAT_OF(sign_bit | ((magnitude << 13) + (112U << 23)));
    return TUTTI_FLOAT_OF(sign_bit | TUTTI_BITS_OF((float)magnitude * 0x1p-24F));
}

TUTTI_FUNCTION float load_float(TUTTI_GLOBAL const Byte* values, Word type, Word index) {
    if (type == type_float32) return ((TUTTI_GLOBAL const float*)values)[index];
    const Bits bits = ((TUTTI_GLOBAL const HalfBits*)values)[index];
    return type == type_float16 ? widen_float16(bits) : TUTTI_FLOAT_OF(bits << 16);
}

TUTTI_FUNCTION void store_float(TUTTI_GLOBAL Byte* values, Word type, Word index, float value) {
    if (type == type_float32) {
        ((TUTTI_GLOBAL float*)values)[index] = value;
    } else {
        ((TUTTI_GLOBAL HalfBits*)values)[index] =
            type == type_float16 ? round_to_float16(value) : round_to_bfloat16(value);
    }
}

/// `to` = `from` times `factor`, plus `to` if `adds`, with a thread for each element. Neither type is float64, and
/// `factor` holds the bits of a float.
TUTTI_KERNEL void scale_floats(TUTTI_GLOBAL Byte* to, Word to_offset, TUTTI_GLOBAL const Byte* from, Word from_offset,
                               Word to_type, Word from_type, Word count, Word factor, Word adds) {
    const Word index = TUTTI_THREAD;
    if (index >= count) return;
    float value = load_float(from + from_offset, from_type, index) * TUTTI_FLOAT_OF((Bits)factor);
    if (adds != 0) value += load_float(to + to_offset, to_type, index);
    store_float(to + to_offset, to_type, index, value);
}

/// Sets the `Word` at `flag` to 1 if an element is infinite or NaN, with a thread for each element.
TUTTI_KERNEL void flag_non_finite(TUTTI_GLOBAL Byte* flag, Word flag_offset, TUTTI_GLOBAL const Byte* from,
                                  Word from_offset, Word type, Word count) {
    const Word index = TUTTI_THREAD;
    if (index >= count) return;
    const Word exponent = type == type_float64 ? 0x7ff0000000000000U : 0x7f800000U;
    const Word bits = type == type_float64 ? ((TUTTI_GLOBAL const Word*)(from + from_offset))[index]
                                           : TUTTI_BITS_OF(load_float(from + from_offset, type, index));
    if ((bits & exponent) == exponent) *(TUTTI_GLOBAL Word*)(flag + flag_offset) = 1;
}

#ifdef TUTTI_HAS_DOUBLE

TUTTI_FUNCTION double load_double(TUTTI_GLOBAL const Byte* values, Word type, Word index) {
    return type == type_float64 ? ((TUTTI_GLOBAL const double*)values)[index] : (double)load_float(values, type, index);
}

/// As `scale_floats`, where a type is float64. `factor` holds the bits of a double.
TUTTI_KERNEL void scale_doubles(TUTTI_GLOBAL Byte* to, Word to_offset, TUTTI_GLOBAL const Byte* from, Word from_offset,
                                Word to_type, Word from_type, Word count, Word factor, Word adds) {
    const Word index = TUTTI_THREAD;
    if (index >= count) return;
    double value = load_double(from + from_offset, from_type, index) * TUTTI_DOUBLE_OF(factor);
    if (adds != 0) value += load_double(to + to_offset, to_type, index);
    if (to_type == type_float64) {
        ((TUTTI_GLOBAL double*)(to + to_offset))[index] = value;
    } else {
        store_float(to + to_offset, to_type, index, (float)value);
    }
}

/// Writes to `lanes` a double for each lane of each piece: the sum of its squares, in order. Each has a thread.
TUTTI_KERNEL void square_lanes(TUTTI_GLOBAL Byte* lanes, Word lanes_offset, TUTTI_GLOBAL const Byte* from,
                               Word from_offset, Word type, Word count) {
    const Word lane = TUTTI_THREAD;
    const Word first = lane / lane_count * piece_length;
    if (first >= count) return;
    const Word end = count - first < piece_length ? count : first + piece_length;
    double sum = 0;
    for (Word index = first + lane % lane_count; index < end; index += lane_count) {
        const double value = load_double(from + from_offset, type, index);
        sum += value * value;
    }
    ((TUTTI_GLOBAL double*)(lanes + lanes_offset))[lane] = sum;
}

/// Writes to `sums` a double for each of `count` pieces: the sum of its lanes, in order. Each has a thread.
TUTTI_KERNEL void add_lanes(TUTTI_GLOBAL Byte* sums, Word sums_offset, TUTTI_GLOBAL const Byte* lanes,
                            Word lanes_offset, Word count) {
    const Word piece = TUTTI_THREAD;
    if (piece >= count) return;
    double sum = 0;
    for (Word lane = 0; lane < lane_count; ++lane)
        sum += ((TUTTI_GLOBAL const double*)(lanes + lanes_offset))[piece * lane_count + lane];
    ((TUTTI_GLOBAL double*)(sums + sums_offset))[piece] = sum;
}

#endif

#ifdef TUTTI_ON_HOST
}  // namespace tutti::detail::gpu::code
#endif

// NOLINTEND(modernize-use-using, modernize-use-auto)

#endif

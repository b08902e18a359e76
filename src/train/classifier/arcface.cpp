#include "train/classifier/arcface.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace tutti::train::classification {
namespace {

constexpr double least_length = 1e-12;

/// The sine of a smaller angle is lost in the rounding of its `float` cosine.
constexpr double least_sine = 1e-3;

double dot(std::span<const float> left, std::span<const float> right) {
    double sum = 0;
    for (std::size_t index = 0; index < left.size(); ++index) sum += double{left[index]} * right[index];
    return sum;
}

}  // namespace

double normalize(std::span<float> vector) {
    const double length = std::sqrt(dot(vector, vector));
    const double factor = length < least_length ? 0 : 1 / length;
    for (float& element : vector) element = static_cast<float>(element * factor);
    return factor;
}

void normalize_backward(std::span<const float> unit, double factor, std::span<float> gradient) {
    const double along = dot(unit, gradient);
    for (std::size_t index = 0; index < unit.size(); ++index) {
        gradient[index] = static_cast<float>((gradient[index] - along * unit[index]) * factor);
    }
}

Widened widen(double cosine, double margin) {
    const double margin_cosine = std::cos(margin);
    const double margin_sine = std::sin(margin);
    if (cosine <= -margin_cosine) return {cosine - margin * margin_sine, 1};
    const double sine = std::sqrt(std::max(1 - cosine * cosine, 0.0));
    return {cosine * margin_cosine - sine * margin_sine,
            margin_cosine + margin_sine * cosine / std::max(sine, least_sine)};
}

}  // namespace tutti::train::classification

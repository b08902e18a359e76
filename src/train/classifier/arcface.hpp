// What ArcFace adds to a softmax: unit vectors and an angular margin.
#pragma once

#include <span>

namespace tutti::train::classification {

/// Scales `vector` to length one, and returns the factor. That is zero for a vector too short to have a direction.
double normalize(std::span<float> vector);

/// Turns a gradient with respect to `unit` into one with respect to the vector that `normalize` scaled by `factor`.
void normalize_backward(std::span<const float> unit, double factor, std::span<float> gradient);

struct Widened {
    double cosine;
    double slope;  ///< Its derivative by the plain cosine.
};

/// The cosine of an angle plus `margin`, continued so that it keeps falling where that sum passes π.
Widened widen(double cosine, double margin);

}  // namespace tutti::train::classification

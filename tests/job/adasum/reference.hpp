// Adasum as it is defined, on whole vectors of doubles in one process.
#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace tutti::test {

using Vector = std::vector<double>;

inline Vector adasum_of_pair(const Vector& a, const Vector& b) {
    const double product = std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    const auto coefficient = [&](const Vector& own) {
        const double squared_norm = std::inner_product(own.begin(), own.end(), own.begin(), 0.0);
        return squared_norm < std::sqrt(std::numeric_limits<double>::min()) ? 1 : 1 - product / (2 * squared_norm);
    };
    const double of_a = coefficient(a);
    const double of_b = coefficient(b);
    Vector result(a.size());
    for (std::size_t index = 0; index < a.size(); ++index) result[index] = of_a * a[index] + of_b * b[index];
    return result;
}

inline Vector adasum_of(std::vector<Vector> nodes) {
    while (nodes.size() > 1) {
        std::vector<Vector> parents;
        for (std::size_t left = 0; left + 1 < nodes.size(); left += 2) {
            parents.push_back(adasum_of_pair(nodes[left], nodes[left + 1]));
        }
        if (nodes.size() % 2 == 1) parents.push_back(std::move(nodes.back()));
        nodes = std::move(parents);
    }
    return nodes.front();
}

}  // namespace tutti::test

#include "train/classifier/checks.hpp"

#include <limits>
#include <numbers>
#include <utility>

#include "train/common/errors.hpp"

namespace tutti::train::classification {

ClassifierOptions checked(const ClassifierOptions& options) {
    using detail::throw_invalid;
    if (options.features == 0 || options.classes == 0)
        throw_invalid("a classifier needs at least one feature and one class");
    if (options.features >= std::vector<float>().max_size() / options.classes)
        throw_invalid("a classifier of {} features and {} classes is too large", options.features, options.classes);
    if (options.loss != Loss::softmax && options.loss != Loss::arcface)
        throw_invalid("a classifier needs a loss that exists");
    const bool margin_fits = options.margin >= 0 && options.margin <= std::numbers::pi / 2;
    if (!margin_fits) throw_invalid("a classifier needs a margin from 0 to pi/2, not {}", options.margin);
    const bool scale_fits = options.scale > 0 && options.scale <= std::numeric_limits<float>::max();
    if (!scale_fits) throw_invalid("a classifier needs a positive, finite scale, not {}", options.scale);
    return options;
}

detail::NamedValues named_values_of(const ClassifierOptions& options) {
    return {{"the option features", fmt::to_string(options.features)},
            {"the option classes", fmt::to_string(options.classes)},
            {"the option loss", options.loss == Loss::softmax ? "softmax" : "arcface"},
            {"the option bias", fmt::to_string(options.bias)},
            {"the option margin", fmt::to_string(options.margin)},
            {"the option scale", fmt::to_string(options.scale)},
            {"the option seed", fmt::to_string(options.seed)}};
}

std::string find_bad_batch(const ClassifierOptions& options, std::size_t features,
                           std::span<const std::int64_t> labels) {
    if (features != labels.size() * options.features)
        return fmt::format("passed {} features, but its {} labels need {} each", features, labels.size(),
                           options.features);
    for (std::size_t row = 0; row < labels.size(); ++row) {
        if (labels[row] >= 0 && std::cmp_less(labels[row], options.classes)) continue;
        return fmt::format("has label {} in row {}, but the classes are 0 to {}", labels[row], row,
                           options.classes - 1);
    }
    return {};
}

std::string find_bad_gradient(std::string_view name, std::size_t given, std::size_t needed) {
    return given == needed ? "" : fmt::format("passed a {} gradient of {} elements, but needs {}", name, given, needed);
}

}  // namespace tutti::train::classification

// Each member announces its arguments and checks everybody's, so all throw the same error and the set stays healthy.
#pragma once

#include "train/classifier/shard.hpp"

#include <tutti/train/classifier.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tutti::train::classification {

struct ForwardCall {
    ClassifierOptions options;
    std::size_t features_size = 0;
    std::vector<std::int64_t> labels;
};

void tutti_serialize(auto& archive, ForwardCall& call) {
    ClassifierOptions& options = call.options;
    archive(options.features, options.classes, options.loss, options.bias, options.margin, options.scale, options.seed,
            call.features_size, call.labels);
}

struct BufferSize {
    std::size_t given = 0;
    std::size_t needed = 0;
};

struct BackwardCall {
    bool follows_forward = false;
    bool has_changed_parameters = false;
    BufferSize feature_gradient;
    BufferSize parameter_gradient;
    std::vector<RowScale> scales;
};

void tutti_serialize(auto& archive, BackwardCall& call) {
    archive(call.follows_forward, call.has_changed_parameters, call.feature_gradient, call.parameter_gradient,
            call.scales);
}

/// Returns them if each is in range.
ClassifierOptions checked(const ClassifierOptions& options);

/// `calls` has one for each member of `set`.
void check(const ProcessSet& set, std::span<const ForwardCall> calls);
void check(const ProcessSet& set, std::span<const BackwardCall> calls);

}  // namespace tutti::train::classification

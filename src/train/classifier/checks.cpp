#include "train/classifier/checks.hpp"

#include <tutti/error.hpp>

#include <fmt/format.h>

#include <limits>
#include <numbers>
#include <string>
#include <string_view>
#include <utility>

namespace tutti::train::classification {
namespace {

[[noreturn]] void refuse_options(const std::string& reason) {
    throw Error(Errc::invalid_argument, "a classifier " + reason);
}

[[noreturn]] void refuse_call(std::string_view call, int world_rank, const std::string& reason) {
    throw Error(Errc::invalid_argument, fmt::format("classifier {}: rank {} {}", call, world_rank, reason),
                {world_rank});
}

std::string_view loss_text(Loss loss) { return loss == Loss::softmax ? "softmax" : "arcface"; }

void compare(const ClassifierOptions& first, int first_rank, const ClassifierOptions& other, int other_rank) {
    const auto require_equal = [&](std::string_view name, auto expected, auto found) {
        if (expected == found) return;
        throw Error(Errc::mismatch,
                    fmt::format("classifier forward: members disagree on the option {}: rank {} has {}, and rank {} "
                                "has {}",
                                name, first_rank, expected, other_rank, found),
                    {first_rank, other_rank});
    };
    require_equal("features", first.features, other.features);
    require_equal("classes", first.classes, other.classes);
    require_equal("loss", loss_text(first.loss), loss_text(other.loss));
    require_equal("bias", first.bias, other.bias);
    require_equal("margin", first.margin, other.margin);
    require_equal("scale", first.scale, other.scale);
    require_equal("seed", first.seed, other.seed);
}

void check_batch(const ForwardCall& call, int world_rank) {
    const std::size_t rows = call.labels.size();
    if (call.features_size != rows * call.options.features) {
        refuse_call("forward", world_rank,
                    fmt::format("passed {} features, but its {} labels need {} each", call.features_size, rows,
                                call.options.features));
    }
    for (std::size_t row = 0; row < rows; ++row) {
        const std::int64_t label = call.labels[row];
        if (label >= 0 && std::cmp_less(label, call.options.classes)) continue;
        refuse_call(
            "forward", world_rank,
            fmt::format("has label {} in row {}, but the classes are 0 to {}", label, row, call.options.classes - 1));
    }
}

void check_gradient(std::string_view name, BufferSize size, int world_rank) {
    if (size.given == size.needed) return;
    refuse_call("backward", world_rank,
                fmt::format("passed a {} gradient of {} elements, but needs {}", name, size.given, size.needed));
}

}  // namespace

ClassifierOptions checked(const ClassifierOptions& options) {
    if (options.features == 0 || options.classes == 0) refuse_options("needs at least one feature and one class");
    if (options.features >= std::vector<float>().max_size() / options.classes) {
        refuse_options(fmt::format("of {} features and {} classes is too large", options.features, options.classes));
    }
    if (options.loss != Loss::softmax && options.loss != Loss::arcface) refuse_options("needs a loss that exists");
    const bool margin_fits = options.margin >= 0 && options.margin <= std::numbers::pi / 2;
    if (!margin_fits) refuse_options(fmt::format("needs a margin from 0 to pi/2, not {}", options.margin));
    const bool scale_fits = options.scale > 0 && options.scale <= std::numeric_limits<float>::max();
    if (!scale_fits) refuse_options(fmt::format("needs a positive, finite scale, not {}", options.scale));
    return options;
}

void check(const ProcessSet& set, std::span<const ForwardCall> calls) {
    const std::vector<int>& members = set.members();
    for (std::size_t rank = 1; rank < calls.size(); ++rank) {
        compare(calls[0].options, members[0], calls[rank].options, members[rank]);
    }
    for (std::size_t rank = 0; rank < calls.size(); ++rank) check_batch(calls[rank], members[rank]);
}

void check(const ProcessSet& set, std::span<const BackwardCall> calls) {
    for (std::size_t rank = 0; rank < calls.size(); ++rank) {
        const int world_rank = set.members()[rank];
        if (!calls[rank].follows_forward) refuse_call("backward", world_rank, "needs a forward that succeeded first");
        if (calls[rank].has_changed_parameters) {
            refuse_call("backward", world_rank, "has changed its parameters since forward; update them after backward");
        }
        check_gradient("feature", calls[rank].feature_gradient, world_rank);
        check_gradient("parameter", calls[rank].parameter_gradient, world_rank);
    }
}

}  // namespace tutti::train::classification

#include "train/trainer/strategy_checks.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "train/common/errors.hpp"

namespace tutti::train::detail {

namespace {

template <class Enum, std::size_t count>
std::string word_for(Enum value, const std::array<const char*, count>& words) {
    return static_cast<std::size_t>(value) < count ? words[static_cast<std::size_t>(value)] : "unknown";
}

/// By the names of the fields.
NamedValues fields_of(const Strategy& strategy) {
    const auto text = [](const auto& chosen) { return chosen ? fmt::to_string(*chosen) : "not given"; };
    return {
        {"mode", word_for(strategy.mode, std::array{"allreduce", "local_sgd", "sharded_classifier"})},
        {"op", std::string(name_of(strategy.op))},
        {"bucket_bytes", fmt::to_string(strategy.bucket_bytes)},
        {"lanes", fmt::to_string(strategy.lanes)},
        {"hierarchical", text(strategy.hierarchical)},
        {"compression", word_for(strategy.compression, std::array{"none", "float16", "bfloat16", "int8", "int4"})},
        {"accumulation", fmt::to_string(strategy.accumulation)},
        {"predivide", fmt::to_string(strategy.predivide)},
        {"clip_norm", text(strategy.clip_norm)},
        {"divisor", word_for(strategy.divisor, std::array{"members", "active"})},
        {"period", text(strategy.period)},
        {"warm_up", fmt::to_string(strategy.warm_up)},
        {"adaptive", fmt::to_string(strategy.adaptive)},
        {"outer",
         strategy.outer ? fmt::format("{{{}, {}}}", strategy.outer->rate, strategy.outer->momentum) : "not given"},
        {"fragments", fmt::to_string(strategy.fragments)},
        {"delay", fmt::to_string(strategy.delay)},
        {"sharding", word_for(strategy.sharding, std::array{"none", "optimizer", "gradients"})},
        {"mixed_precision", fmt::to_string(strategy.mixed_precision)},
        {"loss_scale", text(strategy.loss_scale)},
        {"loss_scale_period", fmt::to_string(strategy.loss_scale_period)},
    };
}

bool is_positive(double value) noexcept { return std::isfinite(value) && value > 0; }

}  // namespace

NamedValues named_values_of(const Strategy& strategy) {
    NamedValues values = fields_of(strategy);
    for (auto& [name, value] : values) name = fmt::format("the strategy's `{}`", name);
    return values;
}

Strategy checked_strategy(const Strategy& strategy) {
    const NamedValues fields = fields_of(strategy);
    const auto setting = [&](std::string_view name) {
        return fmt::format("`{} = {}`", name, std::ranges::find(fields, name, &NamedValues::value_type::first)->second);
    };
    const auto require = [&](bool holds, std::string_view name, std::string_view wanted) {
        if (!holds) throw_invalid("the strategy has {}, but it must be {}", setting(name), wanted);
    };
    const auto forbid = [&](bool holds, std::string_view one, std::string_view other, std::string_view reason) {
        if (holds) throw_invalid("the strategy's {} conflicts with {}: {}", setting(one), setting(other), reason);
    };

    const bool averages = strategy.op == Op::average;
    const bool is_adasum = strategy.op == Op::adasum;
    require(strategy.mode <= Mode::sharded_classifier, "mode", "one of Mode");
    require(averages || is_adasum || strategy.op == Op::sum, "op", "average, sum or adasum");
    require(strategy.lanes >= 0 && strategy.lanes <= 16, "lanes", "from 1 to 16, or 0 for the job's");
    require(strategy.compression <= Compression::int4, "compression", "one of Compression");
    require(strategy.accumulation >= 1, "accumulation", "at least 1");
    require(is_positive(strategy.predivide), "predivide", "positive and finite");
    require(is_positive(strategy.clip_norm.value_or(1)), "clip_norm", "positive and finite");
    require(strategy.divisor <= Divisor::active, "divisor", "one of Divisor");
    require(strategy.period.value_or(1) >= 1, "period", "at least 1");
    require(strategy.warm_up >= 0, "warm_up", "at least 0");
    const OuterOptimizer outer = strategy.outer.value_or(OuterOptimizer());
    require(is_positive(outer.rate) && outer.momentum >= 0 && outer.momentum < 1, "outer",
            "a positive rate, and a momentum from 0 to below 1");
    require(strategy.fragments >= 1, "fragments", "at least 1");
    require(strategy.delay >= 0, "delay", "at least 0");
    require(strategy.sharding <= Sharding::gradients, "sharding", "one of Sharding");
    const double loss_scale = strategy.loss_scale.value_or(1);
    require(loss_scale >= 1 && loss_scale <= 0x1p40, "loss_scale", "from 1 to 2^40");
    require(strategy.loss_scale_period >= 1, "loss_scale_period", "at least 1");

    const bool is_local = strategy.mode == Mode::local_sgd;
    const bool compresses = strategy.compression != Compression::none;
    const bool quantizes = quantized_bits(strategy) > 0;
    const std::string_view for_local_sgd = "it belongs to local SGD, which is a mode of its own";
    forbid(!is_local && strategy.period, "period", "mode", for_local_sgd);
    forbid(!is_local && strategy.warm_up > 0, "warm_up", "mode", for_local_sgd);
    forbid(!is_local && strategy.adaptive, "adaptive", "mode", for_local_sgd);
    forbid(!is_local && strategy.outer, "outer", "mode", for_local_sgd);

    const int period = strategy.period.value_or(default_period);
    const std::string_view for_outer = "it belongs to local SGD with an outer optimiser";
    forbid(!strategy.outer && strategy.fragments > 1, "fragments", "outer", for_outer);
    forbid(!strategy.outer && strategy.delay > 0, "delay", "outer", for_outer);
    forbid(strategy.outer && strategy.adaptive, "adaptive", "outer", "fragments need a fixed period");
    forbid(strategy.fragments > period, "fragments", "period", "at most one fragment starts in a step");
    forbid(strategy.delay > period / strategy.fragments, "delay", "period",
           "a fragment must arrive before the next starts, so the delay is at most period / fragments");

    const std::string_view for_gradients = "local SGD averages parameters, and sends no gradients";
    forbid(is_local && !averages, "op", "mode", for_gradients);
    forbid(is_local && compresses && !quantizes, "compression", "mode", for_gradients);
    forbid(is_local && quantizes && !strategy.outer, "compression", "mode",
           "local SGD quantizes the changes of the weights, which it knows only with an `outer` optimiser");
    forbid(is_local && strategy.predivide != 1, "predivide", "mode", for_gradients);
    forbid(is_local && strategy.divisor != Divisor::members, "divisor", "mode", for_gradients);

    forbid(!averages && strategy.predivide != 1, "predivide", "op", "only an average divides");
    forbid(!averages && strategy.divisor != Divisor::members, "divisor", "op", "only an average divides");
    forbid(compresses && strategy.hierarchical == false, "compression", "hierarchical",
           "each host's sum is what is rounded");
    forbid(is_adasum && compresses, "compression", "op", "only sums and averages are compressed");
    forbid(is_adasum && strategy.mode == Mode::sharded_classifier, "op", "mode",
           "a shard's gradient is the sum over all members");

    const bool shards = strategy.sharding != Sharding::none;
    forbid(shards && is_local, "sharding", "mode", "under local SGD each member updates all of its own weights");
    forbid(shards && strategy.mode == Mode::sharded_classifier, "sharding", "mode",
           "a backward pass would wait for members that still wait for the classifier");
    forbid(shards && is_adasum, "sharding", "op", "Adasum needs each gradient whole");
    forbid(shards && compresses, "sharding", "compression", "shares are summed without rounding");
    return strategy;
}

}  // namespace tutti::train::detail

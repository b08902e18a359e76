#include "job/train/classifier/layer_case.hpp"

#include <limits>

namespace tutti::test {
namespace {

std::string last_rank_text(const Job& job) { return "rank " + std::to_string(job.size - 1); }

bool is_stale(const std::vector<float>& gradient) { return gradient == std::vector(gradient.size(), LayerCase::stale); }

TEST_CASE_FIXTURE(Job, "a label out of range fails the call on every member, and harms nothing") {
    LayerCase layer(*this, {3, 5}, {2});
    for (const std::int64_t label : {std::int64_t{5}, std::int64_t{-1}, std::numeric_limits<std::int64_t>::min()}) {
        if (is_last()) layer.labels[1] = label;
        const Error error = error_of([&] { layer.forward(); });
        check_error(error, Errc::invalid_argument,
                    {last_rank_text(*this), "row 1", "label " + std::to_string(label), "0 to 4"});
        CHECK(error.ranks() == std::vector{size - 1});
        check_close(layer.classifier.parameters(), layer.own_parameters(layer.whole.parameters), 0);
        CHECK(layer.classifier.predictions().empty());
        check_error(error_of([&] { layer.backward(); }), Errc::invalid_argument, {"forward that succeeded"});
        layer.run_and_check();
    }
}

TEST_CASE_FIXTURE(Job, "a classifier on a subset blames world ranks, and refuses non-members") {
    SKIP_IF(size < 3);
    const ProcessSet ends = world.subset({0, size - 1});
    if (!ends.included()) return check_error(error_of([&] { Classifier(ends, {3, 5}); }), Errc::invalid_argument);
    LayerCase layer(*this, ends, {3, 5}, {2, 1});
    if (is_last()) layer.labels[0] = 9;
    check_error(error_of([&] { layer.forward(); }), Errc::invalid_argument, {last_rank_text(*this)});
    layer.run_and_check();
}

TEST_CASE_FIXTURE(Job, "features that do not fit the labels fail the call on every member") {
    LayerCase layer(*this, {3, 5}, {2});
    if (is_last()) layer.features.pop_back();
    check_error(error_of([&] { layer.forward(); }), Errc::invalid_argument,
                {last_rank_text(*this), "5 features", "2 labels need 3 each"});
    layer.run_and_check();
}

TEST_CASE_FIXTURE(Job, "a gradient of the wrong size fails backward on every member, which may be called again") {
    LayerCase layer(*this, {3, 5}, {2});
    check_error(error_of([&] { layer.backward(); }), Errc::invalid_argument, {"forward that succeeded"});
    layer.forward();
    for (std::vector<float>* const gradient : {&layer.feature_gradient, &layer.parameter_gradient}) {
        if (is_last()) gradient->push_back(LayerCase::stale);
        check_error(error_of([&] { layer.backward(); }), Errc::invalid_argument,
                    {last_rank_text(*this), gradient == &layer.feature_gradient ? "feature" : "parameter"});
        CHECK(is_stale(layer.feature_gradient));
        CHECK(is_stale(layer.parameter_gradient));
        if (is_last()) gradient->pop_back();
    }
    layer.backward();
    layer.check_gradients(layer.whole.gradients());
}

TEST_CASE_FIXTURE(Job, "a change to any parameter between forward and backward fails backward on every member") {
    LayerCase layer(*this, {20, static_cast<std::size_t>(size)}, {2});
    layer.forward();
    for (float& parameter : layer.classifier.parameters()) {
        const float before = parameter;
        if (is_last()) parameter += 1;
        check_error(error_of([&] { layer.backward(); }), Errc::invalid_argument, {last_rank_text(*this), "changed"});
        CHECK(is_stale(layer.parameter_gradient));
        parameter = before;
    }
    layer.backward();
    layer.check_gradients(layer.whole.gradients());
}

TEST_CASE_FIXTURE(Job, "members whose options differ are told which") {
    SKIP_IF(size == 1);
    const std::vector<std::pair<std::string, ClassifierOptions>> variants{
        {"features", {4, 5}},
        {"classes", {3, 6}},
        {"loss", {3, 5, Loss::arcface}},
        {"bias", {.features = 3, .classes = 5, .bias = false}},
        {"margin", {.features = 3, .classes = 5, .margin = 0.25}},
        {"scale", {.features = 3, .classes = 5, .scale = 30}},
        {"seed", {.features = 3, .classes = 5, .seed = 1}},
    };
    for (const auto& [name, variant] : variants) {
        LayerCase layer(*this, is_last() ? variant : ClassifierOptions{3, 5});
        check_error(error_of([&] { layer.forward(); }), Errc::mismatch, {"option " + name, last_rank_text(*this)});
    }
    CHECK(world.all(true).get());
}

TEST_CASE_FIXTURE(Job, "options out of range are refused at once") {
    const std::vector<std::pair<std::string, ClassifierOptions>> refused{
        {"one feature", {0, 5}},
        {"one class", {3, 0}},
        {"too large", {1UL << 32, 1UL << 32}},
        {"margin", {.features = 3, .classes = 5, .margin = -0.1}},
        {"margin", {.features = 3, .classes = 5, .margin = 28.6}},
        {"scale", {.features = 3, .classes = 5, .scale = 0}},
        {"scale", {.features = 3, .classes = 5, .scale = std::nan("")}},
    };
    for (const auto& entry : refused) {
        check_error(error_of([&] { Classifier(world, entry.second); }), Errc::invalid_argument, {entry.first});
    }
}

}  // namespace
}  // namespace tutti::test

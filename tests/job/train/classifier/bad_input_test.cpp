#include "job/train/classifier/trial.hpp"

#include <limits>

namespace tutti::test {
namespace {

std::string last_rank_text(const Job& job) { return "rank " + std::to_string(job.size - 1); }

bool is_stale(const std::vector<float>& gradient) { return gradient == std::vector(gradient.size(), Trial::stale); }

TEST_CASE_FIXTURE(Job, "a label out of range fails the call on every member, and harms nothing") {
    Trial trial(*this, {3, 5}, {2});
    for (const std::int64_t label : {std::int64_t{5}, std::int64_t{-1}, std::numeric_limits<std::int64_t>::min()}) {
        if (is_last()) trial.labels[1] = label;
        const Error error = error_of([&] { trial.forward(); });
        check_error(error, Errc::invalid_argument,
                    {last_rank_text(*this), "row 1", "label " + std::to_string(label), "0 to 4"});
        CHECK(error.ranks() == std::vector{size - 1});
        check_close(trial.classifier.parameters(), trial.own_parameters(trial.whole.parameters), 0);
        CHECK(trial.classifier.predictions().empty());
        check_error(error_of([&] { trial.backward(); }), Errc::invalid_argument, {"forward that succeeded"});
        trial.run_and_check();
    }
}

TEST_CASE_FIXTURE(Job, "a classifier on a subset blames world ranks, and refuses non-members") {
    SKIP_IF(size < 3);
    const ProcessSet ends = world.subset({0, size - 1});
    if (!ends.included()) return check_error(error_of([&] { Classifier(ends, {3, 5}); }), Errc::invalid_argument);
    Trial trial(*this, ends, {3, 5}, {2, 1});
    if (is_last()) trial.labels[0] = 9;
    check_error(error_of([&] { trial.forward(); }), Errc::invalid_argument, {last_rank_text(*this)});
    trial.run_and_check();
}

TEST_CASE_FIXTURE(Job, "features that do not fit the labels fail the call on every member") {
    Trial trial(*this, {3, 5}, {2});
    if (is_last()) trial.features.pop_back();
    check_error(error_of([&] { trial.forward(); }), Errc::invalid_argument,
                {last_rank_text(*this), "5 features", "2 labels need 3 each"});
    trial.run_and_check();
}

TEST_CASE_FIXTURE(Job, "a gradient of the wrong size fails backward on every member, which may be called again") {
    Trial trial(*this, {3, 5}, {2});
    check_error(error_of([&] { trial.backward(); }), Errc::invalid_argument, {"forward that succeeded"});
    trial.forward();
    for (std::vector<float>* const gradient : {&trial.feature_gradient, &trial.parameter_gradient}) {
        if (is_last()) gradient->push_back(Trial::stale);
        check_error(error_of([&] { trial.backward(); }), Errc::invalid_argument,
                    {last_rank_text(*this), gradient == &trial.feature_gradient ? "feature" : "parameter"});
        CHECK(is_stale(trial.feature_gradient));
        CHECK(is_stale(trial.parameter_gradient));
        if (is_last()) gradient->pop_back();
    }
    trial.backward();
    trial.check_gradients(trial.whole.gradients());
}

TEST_CASE_FIXTURE(Job, "a change to any parameter between forward and backward fails backward on every member") {
    Trial trial(*this, {20, static_cast<std::size_t>(size)}, {2});
    trial.forward();
    for (float& parameter : trial.classifier.parameters()) {
        const float before = parameter;
        if (is_last()) parameter += 1;
        check_error(error_of([&] { trial.backward(); }), Errc::invalid_argument, {last_rank_text(*this), "changed"});
        CHECK(is_stale(trial.parameter_gradient));
        parameter = before;
    }
    trial.backward();
    trial.check_gradients(trial.whole.gradients());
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
        Trial trial(*this, is_last() ? variant : ClassifierOptions{3, 5});
        check_error(error_of([&] { trial.forward(); }), Errc::mismatch, {"option " + name, last_rank_text(*this)});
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

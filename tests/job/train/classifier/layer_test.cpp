#include "job/train/classifier/layer_case.hpp"

#include <atomic>
#include <limits>

namespace tutti::test {
namespace {

std::vector<ClassifierOptions> every_layer(std::size_t features, std::size_t classes) {
    return {{features, classes},
            {.features = features, .classes = classes, .bias = false},
            {features, classes, Loss::arcface},
            {.features = features, .classes = classes, .loss = Loss::arcface, .margin = 1.5, .scale = 4}};
}

Numbers finite_differences(Reference& reference, Numbers& variables) {
    constexpr double step = 1e-6;
    Numbers slopes;
    for (double& variable : variables) {
        const double middle = variable;
        variable = middle + step;
        const double above = reference.objective();
        variable = middle - step;
        slopes.push_back((above - reference.objective()) / (2 * step));
        variable = middle;
    }
    return slopes;
}

bool all_finite(const std::vector<float>& values) {
    return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

std::atomic<int> own_products = 0;

void add_plainly(train::MatrixView left, train::MatrixView right, float* sum) noexcept {
    const auto at = [](train::MatrixView matrix, std::size_t row, std::size_t column) {
        return matrix.data[matrix.column_major ? column * matrix.rows + row : row * matrix.columns + column];
    };
    ++own_products;
    for (std::size_t row = 0; row < left.rows; ++row) {
        for (std::size_t column = 0; column < right.columns; ++column, ++sum) {
            for (std::size_t term = 0; term < left.columns; ++term)
                *sum += at(left, row, term) * at(right, term, column);
        }
    }
}

TEST_CASE_FIXTURE(Job, "losses and gradients are those of the unsharded layer, for any classes and batches") {
    const std::vector<std::vector<std::size_t>> patterns{{4}, {3, 1, 0, 4, 2}, {0, 5}, {0}};
    for (const std::size_t classes : {1, 2, 5, 37}) {
        for (const ClassifierOptions& options : every_layer(7, classes)) {
            for (const auto& pattern : patterns) {
                INFO(classes, " classes, loss ", int(options.loss), ", first batch ", pattern[0]);
                LayerCase(*this, options, pattern).run_and_check();
            }
        }
    }
}

TEST_CASE_FIXTURE(Job, "many classes, rows or features take several tiles") {
    for (const Loss loss : {Loss::softmax, Loss::arcface}) {
        LayerCase(*this, {5, 1301, loss}).run_and_check();
        LayerCase(*this, {5, 11, loss}, {245, 3}).run_and_check();
        LayerCase(*this, {275, 11, loss}).run_and_check();
    }
}

TEST_CASE_FIXTURE(Job, "gradients are the objective's finite differences") {
    for (const ClassifierOptions& options : every_layer(4, 5)) {
        LayerCase layer(*this, options);
        layer.run();
        Reference& whole = layer.whole;
        layer.check_gradients({finite_differences(whole, whole.features), finite_differences(whole, whole.parameters)});
    }
}

TEST_CASE_FIXTURE(Job, "each member weighs its own rows, and may add to the parameters' gradient") {
    for (const ClassifierOptions& options : every_layer(4, 6)) {
        LayerCase layer(*this, options, {2});
        const auto weight_of = [](std::size_t member) { return 1 - 0.5 * static_cast<double>(member); };
        for (std::size_t row = 0; row < layer.whole.labels.size(); ++row) {
            layer.whole.row_weights[row] = weight_of(row / 2);
        }
        layer.run({.weight = weight_of(rank)});
        Reference::Gradients expected = layer.whole.gradients();
        layer.check_gradients(expected);

        layer.backward({.weight = weight_of(rank), .adds = true});
        for (double& value : expected.parameters) value *= 2;
        layer.check_gradients(expected);
    }
}

TEST_CASE_FIXTURE(Job, "a large layer gives the same bits again, and the rows of a layer on one rank") {
    const ClassifierOptions options{.features = 64, .classes = 1500, .seed = 3};
    LayerCase sharded(*this, options, {70});
    sharded.run();
    const std::vector<float> by_features = sharded.feature_gradient;
    const std::vector<float> by_parameters = sharded.parameter_gradient;
    sharded.run();
    CHECK(sharded.feature_gradient == by_features);
    CHECK(sharded.parameter_gradient == by_parameters);

    LayerCase alone(*this, world.subset({rank}), options, {sharded.whole.labels.size()});
    alone.whole = sharded.whole;
    alone.run({.weight = 1.0 / 70});
    sharded.check_gradients({{alone.feature_gradient.begin(), alone.feature_gradient.end()},
                             {alone.parameter_gradient.begin(), alone.parameter_gradient.end()}});
}

TEST_CASE_FIXTURE(Job, "initial parameters depend on the seed and the class, and not on the members") {
    const ProcessSet self = world.subset({rank});
    const Classifier sharded(world, {.features = 16, .classes = 7, .seed = 1});
    const Classifier alone(self, sharded.options());
    const Classifier reseeded(self, {.features = 16, .classes = 7, .seed = 2});
    const auto [offset, count] = world.share_of(7);
    REQUIRE(sharded.row_length() == 17);
    const std::span<const float> all = alone.parameters();
    CHECK(std::ranges::equal(sharded.parameters(), all.subspan(offset * 17, count * 17)));
    CHECK(!std::ranges::equal(all, reseeded.parameters()));
    CHECK(!std::ranges::equal(all.first(17), all.last(17)));
    CHECK(all[16] == 0);
    CHECK(std::ranges::min(all) == doctest::Approx(-0.24).epsilon(0.01));
    CHECK(std::ranges::max(all) == doctest::Approx(0.24).epsilon(0.01));
}

TEST_CASE_FIXTURE(Job, "logits of ten thousand lose nothing") {
    for (const double offset : {1e4, -1e4}) {
        LayerCase layer(*this, {3, 6});
        // Eighths keep the logits exact in a float.
        for (double& value : layer.whole.features) value = std::round(value * 8) / 8;
        for (double& value : layer.whole.parameters) value = std::round(value * 8) / 8;
        for (std::size_t column = 0; column < 6; ++column) {
            layer.whole.parameters[column * 4 + 3] += column % 3 == 0 ? -1e4 : offset;
        }
        layer.run_and_check();
    }
}

TEST_CASE_FIXTURE(Job, "a bias of minus infinity rules a class out") {
    LayerCase layer(*this, {3, 5});
    layer.whole.parameters[3] = -std::numeric_limits<double>::infinity();
    std::ranges::replace(layer.whole.labels, 0, 1);
    layer.run_and_check();
}

TEST_CASE_FIXTURE(Job, "of equally likely classes the lowest is predicted") {
    LayerCase layer(*this, {3, 600}, {1});
    std::ranges::fill(layer.whole.parameters, 0);
    layer.run();
    CHECK(layer.classifier.predictions()[0] == 0);
    CHECK(layer.score.loss == doctest::Approx(std::log(600)));
}

TEST_CASE_FIXTURE(Job, "NaN spoils what depends on it, and nothing else") {
    for (const ClassifierOptions& options : every_layer(3, 6)) {
        LayerCase layer(*this, options, {2});
        layer.whole.features[1] = std::nan("");
        layer.run();
        CHECK(std::isnan(layer.score.loss) == (rank == 0));
        CHECK((layer.classifier.predictions()[0] == -1) == (rank == 0));
        CHECK(std::isnan(layer.feature_gradient.front()) == (rank == 0));
        CHECK(std::isfinite(layer.feature_gradient.back()));
        CHECK(std::isnan(layer.parameter_gradient.front()));

        layer.whole.features[1] = 1;
        layer.whole.parameters.back() = std::nan("");
        layer.run();
        CHECK(std::isnan(layer.score.loss));

        layer.whole.parameters.back() = 1;
        layer.run_and_check();
    }
}

TEST_CASE_FIXTURE(Job, "ArcFace's loss rises with the label's angle all the way to pi, with bounded gradients") {
    LayerCase layer(*this, {.features = 3, .classes = 2, .loss = Loss::arcface, .scale = 4}, {1});
    layer.whole.parameters = {2, 0, 0, 0, 0, 1};
    std::ranges::fill(layer.whole.labels, 0);
    double previous = 0;
    for (int step = 0; step <= 20; ++step) {
        const double angle = std::numbers::pi * step / 20;
        for (int row = 0; row < size; ++row) {
            std::ranges::copy(Numbers{std::cos(angle), std::sin(angle), 0}, &layer.whole.features[row * 3]);
        }
        layer.run();
        CHECK(layer.score.loss == doctest::Approx(layer.whole.loss(rank)).epsilon(1e-5));
        CHECK(layer.score.loss > previous);
        CHECK(std::ranges::all_of(layer.feature_gradient, [](float value) { return std::abs(value) <= 4; }));
        CHECK(all_finite(layer.parameter_gradient));
        previous = layer.score.loss;
    }
}

TEST_CASE_FIXTURE(Job, "for ArcFace a zero vector is at right angles to all, and has no gradient") {
    LayerCase layer(*this, {.features = 3, .classes = 5, .loss = Loss::arcface, .margin = 0}, {1});
    std::fill_n(layer.whole.features.begin(), 3, 0);
    std::fill_n(layer.whole.parameters.begin(), 3, 0);
    layer.run();
    CHECK(all_finite(layer.feature_gradient));
    CHECK(all_finite(layer.parameter_gradient));
    if (rank != 0) return;
    CHECK(layer.score.loss == doctest::Approx(std::log(5)));
    check_close(layer.feature_gradient, Numbers(3), 0);
    check_close(std::span(layer.parameter_gradient).first(3), Numbers(3), 0);
}

TEST_CASE_FIXTURE(Job, "a member may bring its own matrix product") {
    LayerCase(*this, {.features = 7, .classes = 9, .product = rank == 0 ? add_plainly : nullptr}).run_and_check();
    CHECK((own_products > 0) == (rank == 0));
}

}  // namespace
}  // namespace tutti::test

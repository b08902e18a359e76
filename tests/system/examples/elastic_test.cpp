#include "trained.hpp"

#include "common/flags.hpp"

#include <doctest/doctest.h>

#include <csignal>
#include <utility>
#include "support/skip.hpp"

namespace example::test {
namespace {

/// Trains on three ranks, and sends `victim` SIGKILL once the first epoch has been reported.
Outcome train_with_a_kill(const DataFolder& folder, int victim, const Words& launch, const Words& flags) {
    const Words noting_pid{"sh", "-c", R"(echo $$ >"$0/pid$TUTTI_RANK" && exec "$@")", folder.path()};
    bool is_alive = true;
    const auto watch = [&](const std::string& line) {
        if (!line.starts_with("epoch") || !std::exchange(is_alive, false)) return;
        CHECK(kill(std::stoi(read_file(folder / ("pid" + std::to_string(victim)))), SIGKILL) == 0);
    };
    return watch_train(Words{"-n", "3", "--min-ranks", "2"} + launch + noting_pid, flags + Words{"--elastic"}, watch);
}

}  // namespace

TEST_CASE("with --elastic, a rank is killed and the others reach the accuracy of an unbroken run") {
    const DataFolder folder;
    const Words flags{"--data", folder.path(), "--hidden", "16,12", "--batch", "8", "--epochs", "200"};
    const double unbroken = run_train(1, flags).number_after("test accuracy ");
    REQUIRE(unbroken > 0.95);

    const Outcome outcome = train_with_a_kill(folder, 1, {}, flags);
    INFO(outcome.text());
    REQUIRE(outcome.status == 0);
    CHECK(outcome.count_lines_with("training goes on with ranks 0,2 from the commit of step") == 1);
    CHECK(outcome.number_after("test accuracy ") == unbroken);
}

TEST_CASE("with --elastic, ranks go on from a commit of their OpenCL buffers" * doctest::test_suite("opencl")) {
    const DataFolder folder;
    const Words flags{"--data", folder.path(), "--hidden", "16,12", "--batch", "8", "--epochs", "70"};
    const double unbroken = run_train(1, flags).number_after("test accuracy ");
    REQUIRE(unbroken > 0.95);

    const Outcome outcome = train_with_a_kill(folder, 1, {}, flags + Words{"--device", "opencl"});
    INFO(outcome.text());
    REQUIRE(outcome.status == 0);
    CHECK(outcome.count_lines_with("training goes on with ranks 0,2 from the commit of step") == 1);
    CHECK(outcome.number_after("test accuracy ") == unbroken);
}

TEST_CASE("with --elastic, rank 0 is killed and replaced, and Fashion-MNIST still reaches an accuracy of 0.86") {
    SKIP_IF(!std::filesystem::exists(Flags().data));
    const Outcome outcome = train_with_a_kill(DataFolder(), 0, {"--respawn", "1"}, {"--epochs", "3"});
    INFO(outcome.text());
    REQUIRE(outcome.status == 0);
    CHECK(outcome.count_lines_with("training goes on with ranks 1-3 from the commit of step") == 1);
    CHECK(outcome.number_after("test accuracy ") >= 0.86);
}

}  // namespace example::test

#include "trained.hpp"

#include <doctest/doctest.h>

namespace example::test {

TEST_CASE("choices that change only how gradients travel give the weights of one rank") {
    const DataFolder folder;
    const Trained alone = train(folder, 1, 20, 35);
    for (const Words& flags : std::vector<Words>{
             {"--strategy", "sharded-classifier"},
             {"--strategy", "sharded-classifier", "--op", "sum", "--accumulation", "13"},
             {"--strategy", "local-sgd", "--period", "1"},
             {"--strategy", "local-sgd", "--warm-up", "20"},
             {"--bucket-bytes", "0", "--lanes", "2", "--hierarchical", "off", "--predivide", "4", "--accumulation",
              "2"},
         }) {
        CAPTURE(flags[1]);
        CAPTURE(flags.back());
        const Trained together = train(folder, {3, "2,1"}, 20, 35, flags);
        CHECK(distance(together, alone) < 1e-4);
        CHECK(together.last_line() == alone.last_line());
    }
}

TEST_CASE("choices that change the arithmetic give other weights nearby") {
    const DataFolder folder;
    const Trained plain = train(folder, 2, 20, 35);
    const double way = distance(plain, train(folder, 1, 0, 35));
    for (const Words& flags : std::vector<Words>{
             {"--strategy", "local-sgd"}, {"--compression", "bfloat16"}, {"--op", "adasum"}, {"--clip-norm", "0.5"}}) {
        CAPTURE(flags.back());
        const double difference = distance(train(folder, 2, 20, 35, flags), plain);
        CHECK(difference > 1e-4);
        CHECK(difference < way);
    }
}

TEST_CASE("a sharded ArcFace trains like a whole one, and heeds its margin") {
    const DataFolder folder;
    const Words arcface{"--arcface", "--margin", "0.2", "--scale", "4"};
    const Trained whole = train(folder, 1, 20, 35, arcface);
    CHECK(distance(train(folder, 3, 20, 35, arcface + Words{"--strategy", "sharded-classifier"}), whole) < 1e-4);
    CHECK(distance(train(folder, 1, 20, 35, {"--arcface", "--margin", "0", "--scale", "4"}), whole) > 0.01);
}

TEST_CASE("a resumed run ends with the bits of an unbroken one") {
    Words flags;
    SUBCASE("allreduce") { flags = {"--accumulation", "2"}; }
    SUBCASE("local SGD, between two averagings") { flags = {"--strategy", "local-sgd", "--period", "5"}; }
    SUBCASE("adaptive local SGD") { flags = {"--strategy", "local-sgd", "--adaptive", "--period", "9"}; }
    SUBCASE("sharded classifier") { flags = {"--strategy", "sharded-classifier"}; }

    const DataFolder folder;
    const Trained unbroken = train(folder, 3, 20, 35, flags);
    flags = flags + Words{"--checkpoint", folder / "checkpoint"};
    const Trained stopped = train(folder, 3, 20, 35, flags + Words{"--checkpoint-every", "3", "--stop-after", "8"});
    CHECK(stopped.outcome.count_lines_with("checkpoint after step") == 3);
    CHECK(distance(stopped, unbroken) > 0.01);

    const Trained resumed = train(folder, 3, 20, 35, flags);
    CHECK(resumed.outcome.count_lines_with("resuming after step 8") == 1);
    CHECK(resumed.outcome.count_lines_with("checkpoint after step 20") == 1);
    CHECK(resumed.weights == unbroken.weights);
}

TEST_CASE("two heads learn their tasks on halves of unequal size") {
    const DataFolder folder;
    const Outcome outcome =
        run_two_heads(5, {"--data", folder.path(), "--hidden", "32", "--batch", "50", "--steps", "200"});
    INFO(outcome.text());
    REQUIRE(outcome.status == 0);
    CHECK(outcome.number_after("test accuracy for articles ") > 0.9);
    CHECK(outcome.number_after("test accuracy for departments ") > 0.9);
}

}  // namespace example::test

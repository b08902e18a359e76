#include "transport/messaging/envelope_queue.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

using namespace tutti::detail;

namespace {

std::size_t envelopes_compared = 0;

struct CountedEnvelope : Envelope {
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the queue is to call this one
    bool same_message(const Envelope& other) const noexcept {
        ++envelopes_compared;
        return Envelope::same_message(other);
    }
};

struct Queued {
    CountedEnvelope envelope;
    Queued* next = nullptr;
    TreeHook in_tree{};
};

}  // namespace

TEST_CASE("an envelope queue finds the oldest node of a message, however long it has grown") {
    std::mt19937 random(1);  // NOLINT(*-random-generator-seed,cert-msc*): the test is to be repeatable
    std::deque<Queued> nodes;
    std::vector<Queued*> model;
    EnvelopeQueue<Queued> queue;
    int wrong = 0;
    for (int turn = 0; turn < 20'000; ++turn) {
        const Envelope envelope{.set = random() % 40, .step = static_cast<std::uint32_t>(random() % 2)};
        const bool grows = turn / 1000 % 2 == 0;
        if (random() % 10 < (grows ? 6U : 1U)) {
            queue.push(*model.emplace_back(&nodes.emplace_back(Queued{{envelope}})));
        } else if (turn % 50 == 0) {
            queue.for_each_of_set(envelope.set, [&](Queued& node) { queue.remove(node); });
            std::erase_if(model, [&](const Queued* node) { return node->envelope.set == envelope.set; });
        } else if (turn % 7 == 0 && !nodes.empty()) {
            Queued& node = nodes[nodes.size() - 1 - random() % std::min<std::size_t>(nodes.size(), 200)];
            queue.remove(node);  // which may have left already
            std::erase(model, &node);
        } else {
            const auto oldest =
                std::ranges::find_if(model, [&](const Queued* node) { return node->envelope.same_message(envelope); });
            Queued* const found = queue.find(envelope);
            if (found != (oldest != model.end() ? *oldest : nullptr)) ++wrong;
            if (found != nullptr) queue.remove(*found);
            std::erase(model, found);
        }
        if (queue.empty() != model.empty()) ++wrong;
    }
    CHECK(wrong == 0);
}

TEST_CASE("an envelope queue compares only a few nodes to find one of many") {
    constexpr std::size_t count = 10'000;
    std::vector<Queued> nodes(count);
    EnvelopeQueue<Queued> queue;
    for (std::size_t set = 0; set < count; ++set) {
        nodes[set].envelope.set = set;
        queue.push(nodes[set]);
    }
    envelopes_compared = 0;
    for (std::size_t turn = 0; turn < count; ++turn) {
        Queued& wanted = nodes[turn * 7919 % count];
        REQUIRE(queue.find(wanted.envelope) == &wanted);
        queue.remove(wanted);
    }
    CHECK(queue.empty());
    CHECK(envelopes_compared < 4 * count);
}

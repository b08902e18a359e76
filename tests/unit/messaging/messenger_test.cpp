#include <doctest/doctest.h>

#include "transport/messaging/message_end.hpp"
#include "unit/messaging/verifier.hpp"

namespace tutti::detail::messaging {
namespace {

constexpr std::size_t small = 8;
constexpr std::size_t two_frames = frame_bytes + 1;  // which leaves no budget for another message
constexpr std::size_t large = budget + 1;

Action send(int to, std::size_t size = small, int tag = 0) { return {Action::Type::send, to, tag, size}; }
Action receive(int from, std::size_t size = small, int tag = 0) { return {Action::Type::receive, from, tag, size}; }
Action up_to(int from, std::size_t size = large, int tag = 0) { return {Action::Type::receive_up_to, from, tag, size}; }
Action withdraw(std::size_t action) { return {.type = Action::Type::withdraw, .target = action}; }
Action wait(std::size_t action) { return {.type = Action::Type::wait, .target = action}; }

constexpr std::size_t never_full = 100;

/// A transport with room for one frame multiplies the orders, so the longer programs do without that.
void check_sound(const std::vector<std::vector<Action>>& programs,
                 std::initializer_list<std::size_t> rooms = {1, never_full}) {
    for (const std::size_t room : rooms) {
        const std::string violation = verify({programs, room});
        CHECK_MESSAGE(violation.empty(), violation);
    }
}

TEST_CASE("two messages of any sizes arrive in order") {
    for (const std::size_t first : {std::size_t{0}, two_frames, large}) {
        for (const std::size_t second : {small, two_frames, large})
            check_sound({{send(1, first), send(1, second)}, {up_to(0), receive(0, second)}});
    }
}

TEST_CASE("a message that is held back keeps its place") {
    check_sound({{send(1), send(1, two_frames), send(1)}, {up_to(0), up_to(0), up_to(0)}}, {never_full});
}

TEST_CASE("a receive releases its message, though earlier ones have spent the budget") {
    check_sound({{send(1, budget), send(1, two_frames, 1), wait(1)}, {up_to(0, large, 1), wait(0), up_to(0)}});
}

TEST_CASE("credit releases messages that have no receive") {
    check_sound({{send(1), send(1, two_frames, 1)}, {up_to(0)}});
    check_sound({{send(1, budget), send(1, small, 1), send(1, small, 2)}, {up_to(0)}});
    check_sound(
        {{send(1), send(1), send(1), send(1, two_frames, 1), send(1, small, 2)}, {up_to(0), up_to(0, large, 1)}},
        {never_full});
}

TEST_CASE("two ranks that send before they receive both finish") {
    check_sound({{send(1, large), up_to(1), wait(0)}, {send(0, two_frames), wait(0), up_to(0)}});
    check_sound({{send(0, two_frames), send(0), up_to(0), up_to(any_peer)}});
}

TEST_CASE("receives from any rank get each sender's messages in order, and the older receive goes first") {
    check_sound({{up_to(any_peer), up_to(1), up_to(any_peer)}, {send(0), send(0)}, {send(0)}});
    check_sound({{up_to(any_peer), up_to(any_peer)}, {send(0, two_frames)}, {send(0, large)}});
}

TEST_CASE("a withdrawn receive leaves its message to the next") {
    for (const std::size_t size : {small, two_frames, large})
        check_sound({{send(1, size), send(1)}, {up_to(any_peer), up_to(0), withdraw(0), up_to(0), withdraw(3)}},
                    {never_full});
    check_sound({{send(1, two_frames)}, {up_to(any_peer), withdraw(0), up_to(0)}});
}

TEST_CASE("a message that does not fit is not written") {
    check_sound({{send(1, two_frames), send(1)}, {up_to(0, small), receive(0, two_frames)}});
}

TEST_CASE("an offered message arrives, in order, whether or not its receive is posted") {
    const auto check_with_offers = [](const std::vector<std::vector<Action>>& programs, std::size_t room) {
        const std::string violation = verify({programs, room, true});
        CHECK_MESSAGE(violation.empty(), violation);
    };
    for (const std::size_t room : {std::size_t{1}, never_full}) {
        check_with_offers({{up_to(1), send(1, two_frames)}, {up_to(0), send(0, two_frames)}}, room);
        check_with_offers(
            {{up_to(1), send(1, two_frames), wait(1), send(1, small, 1)}, {receive(0, small, 1), wait(0), up_to(0)}},
            room);
    }
    check_with_offers({{up_to(1), send(1, two_frames), send(1)}, {up_to(0), up_to(0)}}, never_full);
    check_with_offers({{up_to(1), send(1, two_frames), wait(1)}, {up_to(0, small)}}, never_full);
    check_with_offers({{up_to(1), send(1, two_frames), wait(1)}, {up_to(0), withdraw(0)}}, never_full);
}

TEST_CASE("the verifier finds a deadlock") {
    const std::string violation = verify({{{send(1, large), wait(0), up_to(1)}, {send(0, large), wait(0), up_to(0)}}});
    CHECK(violation.starts_with("rank 0 waits for ever in action 1"));
}

}  // namespace
}  // namespace tutti::detail::messaging

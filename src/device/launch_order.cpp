#include "device/launch_order.hpp"

#include <tutti/error.hpp>

namespace tutti::detail::gpu {

namespace {

// CUDA's queues are finite, and a call that finds one full blocks, here with the whole rank.
constexpr std::size_t most_unfinished = 128;

}  // namespace

bool Turns::has_collectives() const noexcept {
    return collectives_ > 0 || line_.find([](const Ticket& ticket) { return ticket.set_ != nullptr; }) != nullptr;
}

void Turns::advance() noexcept {
    if (holder_ != nullptr || served_ == most_unfinished) return;
    Ticket* const first = line_.find([](const Ticket& ticket) { return ticket.is_claimed_; });
    if (first == nullptr) return;
    const auto is_of_its_set = [&](const Ticket& ticket) { return ticket.set_ == first->set_; };
    if (line_.find(is_of_its_set) != first) return;
    holder_ = first;
    last_served_ = first->number_;
    first->is_served_ = true;
    ++served_;
    first->bell_.ring();
}

Ticket::Ticket(Turns& turns, Engine& engine, const void* set) noexcept
    : turns_(turns), bell_(engine), set_(set), number_(++turns.issued_) {
    turns.line_.push(*this);
}

Ticket::~Ticket() {
    pass_on();
    if (is_claimed_ && set_ != nullptr) --turns_.collectives_;
    if (is_served_ && turns_.served_-- == most_unfinished) turns_.advance();
}

void Ticket::claim() noexcept {
    if (std::exchange(is_claimed_, true)) return;
    if (set_ != nullptr) ++turns_.collectives_;
    turns_.advance();
}

Coroutine Ticket::await_turn() {
    if (!is_claimed_ && turns_.last_served_ > number_) {
        throw Error(Errc::mismatch,
                    "passed host buffers beside other members' device buffers, so it must launch too, but it has "
                    "begun a later device operation on another set meanwhile; await such a call before the next");
    }
    claim();
    while (!has_turn()) co_await bell_;
}

void Ticket::pass_on() noexcept {
    if (!std::exchange(is_in_line_, false)) return;
    turns_.line_.remove(*this);
    if (has_turn()) turns_.holder_ = nullptr;
    turns_.advance();
}

}  // namespace tutti::detail::gpu

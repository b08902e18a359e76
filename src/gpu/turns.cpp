#include "gpu/turns.hpp"

namespace tutti::detail::gpu {

void Turns::advance() noexcept {
    if (holder_ != nullptr) return;
    Ticket* const first = line_.find([](const Ticket& ticket) { return ticket.is_claimed_; });
    if (first == nullptr) return;
    const auto is_of_its_set = [&](const Ticket& ticket) { return ticket.set_ == first->set_; };
    if (line_.find(is_of_its_set) != first) return;
    holder_ = first;
    first->bell_.ring();
}

Ticket::Ticket(Turns& turns, Engine& engine, const void* set) noexcept
    : turns_(turns), bell_(engine), set_(set), number_(++turns.issued_) {
    turns.line_.push(*this);
}

Ticket::~Ticket() {
    pass_on();
    if (is_claimed_ && set_ != nullptr) --turns_.collectives_;
}

void Ticket::claim() noexcept {
    if (std::exchange(is_claimed_, true)) return;
    if (set_ != nullptr) ++turns_.collectives_;
    turns_.advance();
}

Routine Ticket::await_turn() {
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

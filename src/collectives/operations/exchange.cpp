#include "collectives/operations/exchange.hpp"

#include <cstdint>
#include <utility>

namespace tutti::detail {

Exchange::Exchange(StepRunner& lane, std::size_t most_transfers) : lane_(lane), transfers_(most_transfers) {}

Exchange::~Exchange() {
    for (Entry& transfer : transfers_) {
        if (transfer.owner != nullptr) transfer.matcher->cancel(transfer);
    }
    lane_.engine().withdraw(*this);
}

Exchange::Entry& Exchange::add(const Address& address, std::size_t bytes, bool is_send) noexcept {
    const Membership& membership = lane_.membership();
    Rails& rails = lane_.engine().rails();
    Entry& transfer = transfers_[unposted_++];
    transfer.envelope = lane_.envelope();
    transfer.envelope.step = static_cast<std::uint32_t>(address.step % Envelope::paired);
    transfer.peer = membership.members[address.peer];
    transfer.remaining = bytes;
    transfer.matcher =
        &rails.to(transfer.peer, address.route % static_cast<std::size_t>(membership.lanes) % rails.count());
    transfer.is_send = is_send;
    return transfer;
}

void Exchange::send(const Address& to, std::span<const std::byte> bytes) noexcept {
    add(to, bytes.size(), true).from = bytes.data();
}

void Exchange::receive(const Address& from, std::span<std::byte> bytes) noexcept {
    add(from, bytes.size(), false).to = bytes.data();
}

void Exchange::list_peers(std::vector<int>& peers) const {
    for (const Entry& transfer : transfers_) {
        if (transfer.owner != nullptr) peers.push_back(transfer.peer);
    }
}

void Exchange::begin_wait(std::coroutine_handle<> awaiter) noexcept {
    awaiter_ = awaiter;
    lane_.engine().make_ready(*this);
}

void Exchange::on_finished(Transfer& transfer) noexcept {
    transfer.owner = nullptr;
    if (--in_flight_ == 0) lane_.engine().make_ready(*this);
}

/// The transfer stays counted as in flight, so the exchange never passes for done.
void Exchange::on_transfer_error(const TransferError& error) noexcept {
    if (!error_) error_ = error;
    lane_.engine().make_ready(*this);
}

/// Transfers are posted here, since an exception in the awaiting coroutine might go unseen until others have ended.
void Exchange::resume() {
    if (error_) return lane_.on_transfer_error(*std::exchange(error_, std::nullopt));
    for (Entry& transfer : std::span(transfers_).first(std::exchange(unposted_, 0))) {
        transfer.owner = this;
        if (transfer.is_send ? transfer.matcher->send(transfer) : transfer.matcher->receive(transfer)) {
            transfer.owner = nullptr;
        } else {
            ++in_flight_;
        }
    }
    if (in_flight_ == 0) awaiter_.resume();
}

}  // namespace tutti::detail

#pragma once

#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <utility>
#include <vector>

#include "checker.hpp"
#include "transport/transport.hpp"

namespace tutti::detail::simulation {

/// One rank's remote reads on one rail. A read copies its range some time after its start, and may be refused or fail.
/// One that fails leaves rubbish behind.
class SimulatedRemoteReads final : public RemoteReads {
public:
    /// The ranges that all ranks have exposed on this rail, by owner and request id.
    using Ranges = std::map<std::pair<int, std::uint64_t>, std::span<const std::byte>>;

    /// `schedule` returns the time at which a read that starts now ends, and has the rank woken then.
    SimulatedRemoteReads(int rank, Ranges& ranges, Checker& checker, Random& random, std::function<Time()> schedule)
        : rank_(rank), ranges_(ranges), checker_(checker), random_(random), schedule_(std::move(schedule)) {}

    std::span<const std::byte> expose(int /*peer*/, std::uint64_t request_id,
                                      std::span<const std::byte> bytes) override {
        if (random_.one_in(4)) return {};
        ranges_[{rank_, request_id}] = bytes;
        description_ = request_id;
        return std::as_bytes(std::span(&description_, 1));
    }

    void withdraw(std::uint64_t request_id) noexcept override {
        checker_.require(ranges_.erase({rank_, request_id}) == 1, rank_, "withdrew a range that was not exposed");
    }

    bool start(int peer, std::span<const std::byte> description, std::byte* to, std::size_t size,
               void* token) override {
        if (random_.one_in(20)) return false;
        std::uint64_t request_id = 0;
        std::memcpy(&request_id, description.data(), sizeof request_id);
        reads_.push_back({peer, request_id, to, size, token, schedule_()});
        return true;
    }

    void cancel(void* token) noexcept override {
        const auto cancelled = std::erase_if(reads_, [&](const Read& read) { return read.token == token; });
        checker_.require(cancelled == 1, rank_, "cancelled a read that was not under way");
    }

    /// Ends the reads that are due. Returns false if there were none.
    bool poll(Time now, const std::function<bool(int)>& reaches, FrameSink& sink) {
        const auto ends = [&](const Read& read) {
            if (read.end > now) return false;
            std::vector<std::byte> own(read.to == nullptr ? read.size : 0);
            const std::span bytes(read.to == nullptr ? own.data() : read.to, read.size);
            const auto found = ranges_.find({read.peer, read.request_id});
            const bool succeeds = found != ranges_.end() && found->second.size() == read.size && reaches(read.peer) &&
                                  !random_.one_in(20);
            std::memset(bytes.data(), 0x5a, bytes.size());
            if (succeeds) std::memcpy(bytes.data(), found->second.data(), bytes.size());
            sink.on_read(read.token, bytes.first(succeeds ? bytes.size() : 0));
            return true;
        };
        return reads_.remove_if(ends) > 0;
    }

private:
    struct Read {
        int peer;
        std::uint64_t request_id;
        std::byte* to;
        std::size_t size;
        void* token;
        Time end;
    };

    int rank_;
    Ranges& ranges_;
    Checker& checker_;
    Random& random_;
    std::function<Time()> schedule_;
    std::uint64_t description_ = 0;
    std::list<Read> reads_;
};

}  // namespace tutti::detail::simulation

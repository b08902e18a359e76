#pragma once

#include "transport/transport.hpp"
#include "transport/ucx/exposed_ranges.hpp"
#include "transport/ucx/reader.hpp"
#include "transport/ucx/worker.hpp"

#include <array>
#include <memory>
#include <vector>

namespace tutti::detail::ucx {

/// Remote reads over RDMA. They have a context of their own, without TCP, over which UCX would only emulate them.
///
/// The peers connect to one worker, and this rank reads through another. With a single worker UCX would pair the two
/// directions in one connection, and a rank that closed it would leave its peer's reads waiting for a time-out.
class RdmaReads final : public RemoteReads {
public:
    /// Null where this host cannot do it, or not safely.
    static std::unique_ptr<RdmaReads> make(const InterfaceSelection& selection, int size);

    RdmaReads(const InterfaceSelection& selection, int size);
    ~RdmaReads();

    void set_can_read(int peer, bool can_read) { can_read_[peer] = can_read; }

    std::span<const std::byte> expose(int peer, std::uint64_t request_id, std::span<const std::byte> bytes) override {
        return can_read_[peer] ? exposed_.expose(request_id, bytes) : bytes.first(0);
    }
    void withdraw(std::uint64_t request_id) noexcept override { exposed_.withdraw(request_id); }
    bool start(int peer, std::span<const std::byte> description, std::byte* to, std::size_t size,
               void* token) override {
        return reader_.start(peer, description, to, size, token);
    }
    void cancel(void* token) noexcept override { reader_.cancel(token); }

    /// As in `Transport`.
    bool poll(FrameSink& sink);
    bool arm();
    void forget(int peer) noexcept { reader_.disconnect(peer); }
    std::array<int, 2> descriptors() const;

    /// For the end, once every peer is forgotten: advances, and returns whether UCX has completed every request.
    bool finish_closing() noexcept;

    /// See `ucx::answer_peers`.
    bool answer_peers(const Deadline& deadline) {
        return ucx::answer_peers(serving_.get(), deadline, [&] { serve_peers(); });
    }

private:
    bool serve_peers() noexcept;

    Context context_;
    Worker serving_;
    Worker reading_;
    ExposedRanges exposed_;
    Reader reader_;
    std::vector<bool> can_read_;  // by peer
};

}  // namespace tutti::detail::ucx

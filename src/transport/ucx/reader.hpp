#pragma once

#include "base/run_clock.hpp"
#include "transport/transport.hpp"
#include "transport/ucx/buffer_pool.hpp"
#include "transport/ucx/exposed_ranges.hpp"

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace tutti::detail::ucx {

/// The receiver's half of remote reads. It must outlive its worker, whose callbacks only take notes here.
///
/// UCX can stop a read only by closing its endpoint, and a read of a withdrawn range breaks its endpoint too. So these
/// endpoints carry nothing but reads, and one that has failed is made again for the next.
class Reader {
public:
    Reader(ucp_context_h context, ucp_worker_h worker, int size);
    Reader(const Reader&) = delete;
    ~Reader();

    /// As in `RemoteReads`.
    bool start(int peer, std::span<const std::byte> description, std::byte* to, std::size_t size, void* token);
    void cancel(void* token) noexcept;

    /// Advances the worker, and tells `sink` of the reads that have ended. Returns false if nothing happened.
    bool progress(FrameSink& sink);

    /// Advances the worker. Returns false if nothing happened, and `progress` has nothing to do either.
    bool progress_without_sink() noexcept;

    /// The reads from `peer` fail.
    void disconnect(int peer) noexcept { close(links_[peer]); }

    /// Whether UCX has completed every request.
    bool idle() const noexcept { return requests_ == 0; }
    bool has_work() const noexcept { return !reads_.empty() || requests_ > 0 || has_news_; }

    /// For the end, once it is `idle`.
    void drop_reads() noexcept { reads_.clear(); }

private:
    struct Link {
        Reader* reader = nullptr;
        ucp_ep_h endpoint = nullptr;
        bool has_failed = false;
        bool is_answered = false;  ///< A request on the endpoint has ended.
        RunClock::time_point unused_until{};
    };

    using RemoteKey = std::unique_ptr<ucp_rkey, decltype(&ucp_rkey_destroy)>;

    struct Read {
        /// A read on a new endpoint first fetches the cookie, so that no buffer waits for a peer that never answers.
        enum class Stage : std::uint8_t { connecting, bytes, cookie };

        Link* link = nullptr;
        ucp_ep_h endpoint = nullptr;
        void* token = nullptr;  ///< Null once it is cancelled.
        RemoteRange range{};
        std::byte* to = nullptr;
        Registration registration{};  ///< Of `to`, if that is the caller's memory and the device may write it.
        std::list<Buffer> buffer{};   ///< Or else the one buffer that holds `to`.
        RemoteKey key{nullptr, nullptr};
        RemoteKey cookie_key{nullptr, nullptr};
        RunClock::time_point start = RunClock::now();
        Stage stage = Stage::bytes;
        ucs_status_t status = UCS_OK;  ///< Of the stage.
        bool is_cut_off = false;       ///< Its endpoint is given up, and its keys are of no use on the next.
        std::uint64_t cookie = 0;
    };

    bool connect(Link& link, std::string_view address);
    void close(Link& link) noexcept;
    void give_up(Read& read, FrameSink& sink);
    void close_stalled_link() noexcept;
    RemoteKey unpack(const Link& link, std::string_view key) const noexcept;
    bool take_buffer(Read& read);
    void post(Read& read) noexcept;
    bool advance(Read& read) noexcept;
    bool wait_for(const Read& read, RunClock::time_point end) noexcept;
    void abandon() noexcept;

    const Library& library_ = library();
    ucp_context_h context_;
    ucp_worker_h worker_;
    std::vector<Link> links_;
    std::list<Read> reads_;
    std::list<Buffer> idle_buffers_;  // the most recently used first
    std::size_t buffer_bytes_ = 0;    // idle or not
    int requests_ = 0;
    bool has_news_ = false;
    bool is_abandoned_ = false;  // UCX has failed to stop a read, so the worker is never advanced again
    std::uint64_t bytes_in_place_ = 0;
    std::uint64_t bytes_through_buffers_ = 0;
};

}  // namespace tutti::detail::ucx

#include "transport/ucx/reader.hpp"

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"
#include "transport/ucx/capabilities.hpp"
#include "transport/ucx/worker.hpp"

#include <tutti/error.hpp>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <utility>

namespace tutti::detail::ucx {
namespace {

constexpr std::size_t most_buffer_bytes = 16 << 20;
constexpr std::size_t least_buffer_bytes = 64 << 10;

// A read that is cancelled may end by itself until it is this old, which spares the others on its endpoint.
constexpr std::chrono::milliseconds cancellation_grace{20};
constexpr std::chrono::seconds closing_limit{2};

// After a read that has got nowhere for `stall_limit`, that peer's messages come in frames for `rest_after_stall`.
constexpr std::chrono::seconds stall_limit{4};
constexpr std::chrono::seconds rest_after_stall{60};

}  // namespace

Reader::Reader(ucp_context_h context, ucp_worker_h worker, int size)
    : context_(context), worker_(worker), links_(size, Link{.reader = this}) {}

Reader::~Reader() {
    if_memory_allows([&] {
        log(LogLevel::debug, fmt::format("RDMA has read {} bytes straight into their place, and {} through a buffer",
                                         bytes_in_place_, bytes_through_buffers_));
    });
}

bool Reader::start(int peer, std::span<const std::byte> description, std::byte* to, std::size_t size, void* token) {
    RemoteRange range;
    if (is_abandoned_ || description.size() < sizeof range) return false;
    std::memcpy(&range, description.data(), sizeof range);
    const std::string_view rest(reinterpret_cast<const char*>(description.data()) + sizeof range,
                                description.size() - sizeof range);
    const std::size_t key_bytes = std::size_t{range.key_size} + range.cookie_key_size;
    Link& link = links_[peer];
    if (range.size != size || key_bytes >= rest.size() || !connect(link, rest.substr(key_bytes))) return false;

    Read read{.link = &link, .endpoint = link.endpoint, .token = token, .range = range, .to = to};
    if (!link.is_answered) read.stage = Read::Stage::connecting;
    read.key = unpack(link, rest);
    read.cookie_key = unpack(link, rest.substr(range.key_size));
    if (!read.key || !read.cookie_key) return false;
    if (to != nullptr) read.registration = Registration(context_, {to, size});
    if (!read.registration && !take_buffer(read)) return false;
    post(reads_.emplace_back(std::move(read)));
    return true;
}

/// Returns whether `link` can be used, making its endpoint first if it has none.
bool Reader::connect(Link& link, std::string_view address) {
    if (link.has_failed) close(link);
    if (RunClock::now() < link.unused_until) return false;
    if (link.endpoint != nullptr) return true;
    const auto on_error = [](void* argument, ucp_ep_h endpoint, ucs_status_t) {
        Link& failed = *static_cast<Link*>(argument);
        if (failed.endpoint == endpoint) failed.has_failed = failed.reader->has_news_ = true;
    };
    const Muted muted;
    // An emulated read would have the peer's processor read the range, even after it has been withdrawn.
    if (open_endpoint(worker_, address.data(), {on_error, &link}, link.endpoint) == UCS_OK &&
        Capabilities::of(link.endpoint).reads_by_device)
        return true;
    close(link);
    link.unused_until = RunClock::time_point::max();
    return false;
}

void Reader::close(Link& link) noexcept {
    const bool has_failed = std::exchange(link.has_failed, false);
    if (link.endpoint == nullptr || is_abandoned_) return;
    const auto on_closed = [](void* request, ucs_status_t, void* argument) {
        Reader& reader = *static_cast<Reader*>(argument);
        reader.library_.request_free(request);
        --reader.requests_;
    };
    for (Read& read : reads_) {
        if (read.link == &link) read.is_cut_off = has_news_ = true;
    }
    if (!std::exchange(link.is_answered, false) && !has_failed && aborts_on_unanswered_endpoints()) return;
    const Muted muted;
    if (close_by_force(std::exchange(link.endpoint, nullptr), completed_by(on_closed, this))) ++requests_;
}

Reader::RemoteKey Reader::unpack(const Link& link, std::string_view key) const noexcept {
    ucp_rkey_h unpacked = nullptr;
    const bool succeeds = library_.ep_rkey_unpack(link.endpoint, key.data(), &unpacked) == UCS_OK;
    return {succeeds ? unpacked : nullptr, library_.rkey_destroy};
}

bool Reader::take_buffer(Read& read) {
    const std::size_t size = std::bit_ceil(std::max<std::size_t>(read.range.size, least_buffer_bytes));
    if (const auto idle = std::ranges::find(idle_buffers_, size, &Buffer::size); idle != idle_buffers_.end()) {
        read.buffer.splice(read.buffer.end(), idle_buffers_, idle);
    } else {
        for (; buffer_bytes_ + size > most_buffer_bytes; idle_buffers_.pop_back()) {
            if (idle_buffers_.empty()) return false;
            buffer_bytes_ -= idle_buffers_.back().size();
        }
        try {
            buffer_bytes_ += read.buffer.emplace_back(context_, size).size();
        } catch (const Error&) {
            return false;
        }
    }
    read.to = read.buffer.front().data();
    return true;
}

/// Has the device perform the read's present stage.
void Reader::post(Read& read) noexcept {
    const auto on_done = [](void* request, ucs_status_t status, void* argument) {
        Read& done = *static_cast<Read*>(argument);
        Reader& reader = *done.link->reader;
        reader.library_.request_free(request);
        --reader.requests_;
        reader.has_news_ = true;
        done.status = status;
        if (done.endpoint == done.link->endpoint) done.link->is_answered = true;
    };
    ucp_request_param_t parameters = completed_by(on_done, &read);
    ucs_status_ptr_t request = nullptr;
    read.status = UCS_INPROGRESS;
    if (read.stage == Read::Stage::bytes) {
        (read.registration ? read.registration : read.buffer.front().registration()).describe(parameters);
        request = library_.get_nbx(read.link->endpoint, read.to, read.range.size, read.range.address, read.key.get(),
                                   &parameters);
    } else {
        request = library_.get_nbx(read.link->endpoint, &read.cookie, sizeof read.cookie, read.range.cookie_address,
                                   read.cookie_key.get(), &parameters);
    }
    if (UCS_PTR_IS_PTR(request)) {
        ++requests_;
    } else {
        read.status = UCS_PTR_STATUS(request);
        has_news_ = true;
    }
}

bool Reader::progress_without_sink() noexcept {
    const Muted muted;  // a read that fails is no news to the user
    return (!is_abandoned_ && library_.worker_progress(worker_) != 0) || has_news_;
}

bool Reader::progress(FrameSink& sink) {
    const bool advanced = progress_without_sink();
    if (!advanced) close_stalled_link();
    if (!std::exchange(has_news_, false)) return advanced;
    for (auto read = reads_.begin(); read != reads_.end();) {
        if (!advance(*read)) {
            if (read->is_cut_off && read->stage == Read::Stage::connecting) give_up(*read, sink);
            ++read;
            continue;
        }
        const bool is_valid =
            read->stage == Read::Stage::cookie && read->status == UCS_OK && read->cookie == read->range.cookie;
        if (is_valid) (read->buffer.empty() ? bytes_in_place_ : bytes_through_buffers_) += read->range.size;
        if (read->token != nullptr)
            sink.on_read(std::exchange(read->token, nullptr), {read->to, is_valid ? read->range.size : 0});
        if (is_abandoned_) {
            ++read;  // UCX may still refer to it
        } else {
            idle_buffers_.splice(idle_buffers_.begin(), read->buffer);
            read = reads_.erase(read);
        }
    }
    return true;
}

/// For a read that UCX may never end, and that has not touched its buffer.
void Reader::give_up(Read& read, FrameSink& sink) {
    read.registration = {};
    idle_buffers_.splice(idle_buffers_.begin(), read.buffer);
    if (read.token != nullptr) sink.on_read(std::exchange(read.token, nullptr), {});
}

void Reader::close_stalled_link() noexcept {
    const auto oldest = std::ranges::find(reads_, false, &Read::is_cut_off);
    if (oldest == reads_.end() || RunClock::now() < oldest->start + stall_limit) return;
    oldest->link->unused_until = RunClock::now() + rest_after_stall;
    close(*oldest->link);
}

/// Returns true once `read` has ended.
bool Reader::advance(Read& read) noexcept {
    if (is_abandoned_) return true;
    if (read.status == UCS_INPROGRESS) return false;
    if (read.status != UCS_OK && !read.is_cut_off) close(*read.link);
    const bool has_ended = read.stage == Read::Stage::cookie || read.token == nullptr || read.is_cut_off;
    if (has_ended || read.stage == Read::Stage::bytes) read.registration = {};
    if (has_ended) return true;
    read.stage = read.stage == Read::Stage::connecting ? Read::Stage::bytes : Read::Stage::cookie;
    post(read);
    return false;
}

// Closing an endpoint makes this host's device end its requests, whatever has become of the peer or the network.
void Reader::cancel(void* token) noexcept {
    Read& read = *std::ranges::find(reads_, token, &Read::token);
    read.token = nullptr;
    if (!read.registration) return;
    if (read.stage == Read::Stage::bytes && !wait_for(read, read.start + cancellation_grace)) {
        if (!read.is_cut_off) close(*read.link);
        if (!wait_for(read, RunClock::now() + closing_limit)) abandon();
    }
    read.registration = {};
}

bool Reader::wait_for(const Read& read, RunClock::time_point end) noexcept {
    do {
        progress_without_sink();
    } while (read.status == UCS_INPROGRESS && RunClock::now() < end);
    return read.status != UCS_INPROGRESS;
}

/// The last resort. A device cannot write to memory that is no longer registered, but UCX would stumble over the
/// requests that used it.
void Reader::abandon() noexcept {
    is_abandoned_ = has_news_ = true;
    for (Read& read : reads_) read.registration = {};
    log_warning("UCX could not stop an RDMA read, so large messages to this rank are copied from now on");
}

}  // namespace tutti::detail::ucx

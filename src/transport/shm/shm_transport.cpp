#include "transport/shm/shm_transport.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/relax.hpp"
#include "transport/shm/mapped_zero_copy.hpp"
#include "transport/shm/memory_file.hpp"
#include "transport/shm/numa.hpp"
#include "transport/shm/ring_buffer.hpp"

namespace tutti::detail {

namespace {

struct alignas(128) RankFlags {
    std::atomic<bool> asleep;    ///< It wants to be woken by any frame, and by new room.
    std::atomic<bool> armed;     ///< It wants to be woken if it is asked to poll.
    std::atomic<bool> is_asked;  ///< It is to poll all its ring buffers.
    MappedZeroCopy::Revocations revocations;
};

/// The host's memory: a `RankFlags` for each rank, then the ring buffers, then any staging areas.
class HostLayout {
public:
    HostLayout(std::size_t ranks, SpareRanks spare, RingSizing sizing) noexcept
        : ranks_(ranks + spare.count),
          capacity_(std::clamp(std::bit_floor(inbox_bytes / std::max<std::size_t>(ranks, 1)), min_capacity,
                               std::bit_ceil(2 * std::max(sizing.own_cache, min_capacity)))),
          staging_size_(sizing.has_staging ? staging_bytes : 0) {}

    std::size_t places() const noexcept { return ranks_; }
    std::size_t capacity() const noexcept { return capacity_; }
    std::size_t size() const noexcept { return staging_offset(ranks_); }
    std::size_t staging_size() const noexcept { return staging_size_; }

    std::size_t ring_offset(std::size_t from, std::size_t to) const noexcept {
        const std::size_t all_flags = (ranks_ * sizeof(RankFlags) + 4095) & ~std::size_t{4095};
        return all_flags + (to * ranks_ + from) * RingBuffer::footprint(capacity_);
    }

    std::size_t staging_offset(std::size_t place) const noexcept {
        return round_up(ring_offset(0, ranks_), staging_size_ > 0 ? huge_page_bytes : 1) + place * staging_size_;
    }

private:
    static constexpr std::size_t inbox_bytes = 8 << 20;  // shared out between all the ring buffers to one rank
    static constexpr std::size_t min_capacity = 16 << 10;

    std::size_t ranks_;
    std::size_t capacity_;
    std::size_t staging_size_;
};

class RingBufferTransport final : public ShmTransport {
public:
    RingBufferTransport(int rank, const std::vector<Neighbour>& neighbours, WakeupSocket wakeup_socket,
                        const Descriptor& memory, SpareRanks spare, RingSizing sizing, const OwnCores& cores)
        : layout_(neighbours.size(), spare, sizing),
          is_oversubscribed_(sizing.is_oversubscribed),
          mapping_(memory, layout_.size()),
          wakeup_socket_(std::move(wakeup_socket)),
          spare_(spare),
          own_place_(place_of(rank, neighbours)),
          flags_(flags_of(own_place_)),
          zero_copy_(rank, flags_->revocations, wakeup_socket_, {staging_of(own_place_), cores.helpers}) {
        place_on_numa_nodes(
            {mapping_.at(layout_.ring_offset(0, own_place_)), mapping_.at(layout_.ring_offset(0, own_place_ + 1))},
            cores.numa_nodes);
        place_on_numa_nodes(staging_of(own_place_), cores.numa_nodes);
        if (spare.count > 0) {
            memory_ = duplicate(memory);
            checked(memory_.get(), "keep shared memory");
        }
        links_.reserve(layout_.places());
        refused_.reserve(layout_.places());
        for (std::size_t place = 0; place < neighbours.size(); ++place) add_link(neighbours[place], place);
    }

    void add_peer(const Neighbour& newcomer) override { add_link(newcomer, spare_place(newcomer.rank)); }

    // If the newcomer's socket is full, other neighbours have passed it the memory already.
    void share_memory(int newcomer) override {
        wakeup_socket_.try_pass_memory(link_of_[newcomer]->wakeup_socket, {}, memory_);
    }

    std::string_view name() const override { return "shm"; }
    ZeroCopy* zero_copy() override { return &zero_copy_; }
    std::size_t max_payload() const override { return std::min<std::size_t>(layout_.capacity() / 4, 64 << 10); }

    std::size_t pipelined_payload() const override {
        return is_oversubscribed_ ? max_payload() : std::min<std::size_t>(max_payload(), 16 << 10);
    }

    // The kernel's one copy is slower than two through a cache that the cores share, and faster than two through
    // memory. A few messages take the ring buffer anyway, so that its copier notices when the ranks change cores.
    bool prefers_cross_memory(int peer) override {
        constexpr unsigned sends_between_trials = 64;
        Link& link = *link_of_[peer];
        return !link.out.shares_cache_with_reader() && ++link.cross_memory_sends % sends_between_trials != 0;
    }

    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) override {
        Link& link = *link_of_[peer];
        if (link.forgotten) return true;
        if (!link.out.try_write(header, payload)) {
            note_refusal(link);
            return false;
        }
        link.in.prefetch();  // the peer is likely to have sent a frame too, which is wanted next
        wake(link);
        return true;
    }

    bool is_full(int peer) override {
        Link& link = *link_of_[peer];
        if (link.forgotten || !link.out.is_full()) return false;
        note_refusal(link);
        return true;
    }

    bool poll(std::span<const int> peers, FrameSink& sink) override {
        if (!unwoken_.empty()) retry_wakeups();
        bool any = false;
        if (flags_->is_asked.load(std::memory_order_relaxed)) [[unlikely]]
            any = poll_all(sink);
        for (const int peer : peers) any |= read_frame(peer, sink);
        return any;
    }

    // A rank that is asked to poll does so now and then, even if it finds each frame that it wants here.
    FrameView peek(int peer) override {
        constexpr unsigned peeks_between_polls = 16;
        if (flags_->is_asked.load(std::memory_order_relaxed) && ++peeks_while_asked_ % peeks_between_polls == 0)
            return {};
        RingBufferReader& in = link_of_[peer]->in;
        constexpr int most_spins = 32;
        for (int spins = 0; !in.has_frame(); relax()) {
            if (is_oversubscribed_ || ++spins > most_spins) return {};
        }
        return in.front();
    }

    void pop(int peer) override {
        Link& link = *link_of_[peer];
        if (link.in.pop()) wake(link);
    }

    void ask_to_poll(int peer) override {
        Link& link = *link_of_[peer];
        if (link.forgotten || link.flags->is_asked.load() || link.flags->is_asked.exchange(true)) return;
        if (link.flags->armed.exchange(false)) send_wakeup(link);
    }

    bool busy() const override { return !unwoken_.empty(); }

    bool arm(std::span<const int> peers) override {
        wakeup_socket_.drain();
        zero_copy_.map_received_regions();
        if (busy()) return false;
        armed_ = true;
        flags_->armed.store(true, std::memory_order_relaxed);
        if (!peers.empty() || !refused_.empty()) flags_->asleep.store(true, std::memory_order_relaxed);
        std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the fence in `wake`
        const bool room = std::erase_if(refused_, [](Link* link) {
                              link->refused = !link->out.look_for_room();
                              return !link->refused;
                          }) > 0;
        const auto has_frame = [&](int peer) { return link_of_[peer]->in.has_frame(); };
        if (!room && !flags_->is_asked.load(std::memory_order_relaxed) && std::ranges::none_of(peers, has_frame))
            return true;
        disarm();
        return false;
    }

    void disarm() override {
        if (!std::exchange(armed_, false)) return;
        flags_->asleep.store(false, std::memory_order_relaxed);
        flags_->armed.store(false, std::memory_order_relaxed);
    }

    int descriptor() const override { return wakeup_socket_.descriptor(); }
    bool flush() override { return !busy(); }  // the peers' mappings keep the ring buffers alive

    void forget(int peer) override {
        link_of_[peer]->forgotten = true;
        std::erase(unwoken_, link_of_[peer]);
        zero_copy_.forget(peer);
    }

private:
    struct Link {
        RingBufferWriter out;
        RingBufferReader in;
        RankFlags* flags;
        bool refused = false;
        bool forgotten = false;
        unsigned cross_memory_sends = 0;
        std::string wakeup_socket;
    };

    std::size_t spare_place(int rank) const noexcept { return layout_.places() - spare_.count + (rank - spare_.first); }

    std::size_t place_of(int rank, const std::vector<Neighbour>& neighbours) const noexcept {
        const auto found = std::ranges::find(neighbours, rank, &Neighbour::rank);
        return found != neighbours.end() ? found - neighbours.begin() : spare_place(rank);
    }

    void add_link(const Neighbour& neighbour, std::size_t place) {
        link_of_.resize(std::max<std::size_t>(link_of_.size(), neighbour.rank + 1));
        link_of_[neighbour.rank] = &links_.emplace_back(Link{
            .out = {mapping_.at(layout_.ring_offset(own_place_, place)), layout_.capacity(), is_oversubscribed_},
            .in = {mapping_.at(layout_.ring_offset(place, own_place_)), layout_.capacity(), is_oversubscribed_},
            .flags = flags_of(place),
            .wakeup_socket = neighbour.wakeup_socket,
        });
        zero_copy_.add_peer(neighbour.rank, flags_of(place)->revocations, neighbour.wakeup_socket, staging_of(place));
    }

    std::span<std::byte> staging_of(std::size_t place) const noexcept {
        return {mapping_.at(layout_.staging_offset(place)), layout_.staging_size()};
    }

    RankFlags* flags_of(std::size_t index) const noexcept {
        return reinterpret_cast<RankFlags*>(mapping_.at(0)) + index;
    }

    bool read_frame(int peer, FrameSink& sink) {
        Link& link = *link_of_[peer];
        if (!link.in.has_frame()) return false;
        const FrameView frame = link.in.front();
        sink.on_frame(peer, *frame.header, frame.payload);
        if (link.in.pop()) wake(link);
        return true;
    }

    /// The request stands until a call finds no frame, so that each call does a bounded amount of work.
    [[gnu::noinline]] bool poll_all(FrameSink& sink) {
        const auto read_all = [&] {
            bool any = false;
            for (int peer = 0; peer < std::ssize(link_of_); ++peer)
                any |= link_of_[peer] != nullptr && read_frame(peer, sink);
            return any;
        };
        if (read_all()) return true;
        flags_->is_asked.store(false, std::memory_order_relaxed);
        // Pairs with the fence in `wake`: a writer that still finds the request standing has its frame seen here.
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (!read_all()) return false;
        flags_->is_asked.store(true, std::memory_order_relaxed);
        return true;
    }

    void wake(Link& link) {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        std::atomic<bool>& asleep = link.flags->asleep;
        if (asleep.load(std::memory_order_relaxed) && asleep.exchange(false, std::memory_order_relaxed))
            send_wakeup(link);
    }

    [[gnu::noinline]] void note_refusal(Link& link) {
        if (!std::exchange(link.refused, true)) refused_.push_back(&link);
    }

    [[gnu::cold, gnu::noinline]] void send_wakeup(Link& link) {
        if (!wakeup_socket_.wake(link.wakeup_socket)) unwoken_.push_back(&link);
    }

    [[gnu::cold, gnu::noinline]] void retry_wakeups() {
        std::erase_if(unwoken_, [&](Link* link) { return wakeup_socket_.wake(link->wakeup_socket); });
    }

    HostLayout layout_;
    bool is_oversubscribed_;
    Mapping mapping_;
    WakeupSocket wakeup_socket_;
    SpareRanks spare_;
    Descriptor memory_;  // only if there are spare ranks
    std::size_t own_place_;
    RankFlags* flags_;
    MappedZeroCopy zero_copy_;
    bool armed_ = false;
    unsigned peeks_while_asked_ = 0;
    std::vector<Link> links_;
    std::vector<Link*> link_of_;  // by world rank
    std::vector<Link*> refused_;  // were full, and `arm` has seen no new room since
    std::vector<Link*> unwoken_;
};

}  // namespace

Descriptor make_host_memory(std::size_t neighbour_count, SpareRanks spare, RingSizing sizing) {
    Descriptor memory = make_memory_file("tutti", HostLayout(neighbour_count, spare, sizing).size());
    checked(memory.get(), "create shared memory");
    return memory;
}

std::unique_ptr<ShmTransport> make_shm_transport(int rank, const std::vector<Neighbour>& neighbours,
                                                 WakeupSocket wakeup_socket, const Descriptor& memory, SpareRanks spare,
                                                 RingSizing sizing, const OwnCores& cores) {
    return std::make_unique<RingBufferTransport>(rank, neighbours, std::move(wakeup_socket), memory, spare, sizing,
                                                 cores);
}

}  // namespace tutti::detail

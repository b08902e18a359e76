#include "transport/shm/shm_transport.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "transport/shm/mapping.hpp"
#include "transport/shm/ring.hpp"

namespace tutti::detail {

namespace {

struct alignas(128) Presence {
    std::atomic<bool> asleep;
};

/// The host's memory: a `Presence` for each rank, then the rings.
class Plan {
public:
    explicit Plan(std::size_t ranks) noexcept
        : ranks_(ranks), capacity_(std::clamp(std::bit_floor(inbox_bytes / ranks), min_capacity, max_capacity)) {}

    std::size_t capacity() const noexcept { return capacity_; }
    std::size_t size() const noexcept { return ring_offset(0, ranks_); }

    std::size_t ring_offset(std::size_t from, std::size_t to) const noexcept {
        const std::size_t presences = (ranks_ * sizeof(Presence) + 4095) & ~std::size_t{4095};
        return presences + (to * ranks_ + from) * Ring::footprint(capacity_);
    }

private:
    static constexpr std::size_t inbox_bytes = 8 << 20;  // shared out between all the rings to one rank
    static constexpr std::size_t min_capacity = 16 << 10;
    static constexpr std::size_t max_capacity = 1 << 20;

    std::size_t ranks_;
    std::size_t capacity_;
};

class ShmTransport final : public Transport {
public:
    ShmTransport(int rank, const std::vector<Neighbour>& neighbours, Doorbell doorbell, const Descriptor& memory)
        : plan_(neighbours.size()),
          mapping_(memory, plan_.size()),
          doorbell_(std::move(doorbell)),
          link_of_(static_cast<std::size_t>(std::ranges::max(neighbours, {}, &Neighbour::rank).rank) + 1) {
        const auto me =
            static_cast<std::size_t>(std::ranges::find(neighbours, rank, &Neighbour::rank) - neighbours.begin());
        presence_ = presence_of(me);
        links_.reserve(neighbours.size());
        refused_.reserve(neighbours.size());
        for (std::size_t other = 0; other < neighbours.size(); ++other) {
            link_of_[neighbours[other].rank] = &links_.emplace_back(Link{
                .out = {mapping_.at(plan_.ring_offset(me, other)), plan_.capacity()},
                .in = {mapping_.at(plan_.ring_offset(other, me)), plan_.capacity()},
                .presence = presence_of(other),
                .doorbell = neighbours[other].doorbell,
            });
        }
    }

    std::string_view name() const override { return "shm"; }
    bool reaches_neighbours() const override { return true; }
    std::size_t max_payload() const override { return std::min<std::size_t>(plan_.capacity() / 4, 64 << 10); }

    bool try_send(int peer, const FrameHeader& header, std::span<const std::byte> payload) override {
        Link& link = *link_of_[peer];
        if (link.forgotten) return true;
        if (!link.out.try_write(header, payload)) {
            if (!std::exchange(link.refused, true)) refused_.push_back(&link);
            return false;
        }
        wake(link);
        return true;
    }

    bool poll(std::span<const int> peers, FrameSink& sink) override {
        if (!unwoken_.empty()) ring_again();
        bool any = false;
        for (const int peer : peers) {
            Link& link = *link_of_[peer];
            if (!link.in.has_frame()) continue;
            link.in.read([&](const FrameHeader& header, auto payload) { sink.on_frame(peer, header, payload); });
            if (link.in.release()) wake(link);
            any = true;
        }
        return any;
    }

    bool busy() const override { return !unwoken_.empty(); }

    bool arm(std::span<const int> peers) override {
        doorbell_.silence();
        if (busy()) return false;
        if (peers.empty() && refused_.empty()) return true;
        armed_ = true;
        presence_->asleep.store(true, std::memory_order_relaxed);
        std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the fence in `wake`
        const bool room = std::erase_if(refused_, [](Link* link) {
                              link->refused = !link->out.look_for_room();
                              return !link->refused;
                          }) > 0;
        if (!room && std::ranges::none_of(peers, [&](int peer) { return link_of_[peer]->in.has_frame(); })) return true;
        disarm();
        return false;
    }

    void disarm() override {
        if (std::exchange(armed_, false)) presence_->asleep.store(false, std::memory_order_relaxed);
    }

    int descriptor() const override { return doorbell_.descriptor(); }
    bool flush() override { return !busy(); }  // the peers' mappings keep the rings alive

    void forget(int peer) override {
        link_of_[peer]->forgotten = true;
        std::erase(unwoken_, link_of_[peer]);
    }

private:
    struct Link {
        RingWriter out;
        RingReader in;
        Presence* presence;
        bool refused = false;
        bool forgotten = false;
        std::string doorbell;
    };

    Presence* presence_of(std::size_t index) const noexcept {
        return reinterpret_cast<Presence*>(mapping_.at(0)) + index;
    }

    void wake(Link& link) {
        std::atomic_thread_fence(std::memory_order_seq_cst);
        std::atomic<bool>& asleep = link.presence->asleep;
        if (asleep.load(std::memory_order_relaxed) && asleep.exchange(false, std::memory_order_relaxed)) ring(link);
    }

    [[gnu::cold, gnu::noinline]] void ring(Link& link) {
        if (!doorbell_.ring(link.doorbell)) unwoken_.push_back(&link);
    }

    [[gnu::cold, gnu::noinline]] void ring_again() {
        std::erase_if(unwoken_, [&](Link* link) { return doorbell_.ring(link->doorbell); });
    }

    Plan plan_;
    Mapping mapping_;
    Doorbell doorbell_;
    Presence* presence_ = nullptr;
    bool armed_ = false;
    std::vector<Link> links_;
    std::vector<Link*> link_of_;  // by world rank
    std::vector<Link*> refused_;  // were full, and `arm` has seen no new room since
    std::vector<Link*> unwoken_;
};

}  // namespace

Descriptor make_host_memory(std::size_t neighbour_count) {
    Descriptor memory(checked(::memfd_create("tutti", MFD_CLOEXEC), "create shared memory"));
    checked(::ftruncate(memory.get(), static_cast<off_t>(Plan(neighbour_count).size())), "size shared memory");
    return memory;
}

std::unique_ptr<Transport> make_shm_transport(int rank, const std::vector<Neighbour>& neighbours, Doorbell doorbell,
                                              const Descriptor& memory) {
    return std::make_unique<ShmTransport>(rank, neighbours, std::move(doorbell), memory);
}

}  // namespace tutti::detail

// How the ranks of a communicator find one another: through abstract Unix sockets, which leave nothing behind.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace tutti::gpu_double {

class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }

    int get() const { return number_; }

private:
    int number_;
};

/// What a rank tells the others about itself.
struct Card {
    int rank = 0;
    int size = 0;
    int version = 0;
    int physical_device = 0;
    std::uint64_t host = 0;
    std::uint64_t queue = 0;  ///< Names the device in its process, whose kernels run in launch order.
};

/// By rank, and empty if the meeting was called off.
struct BootstrapClient {
    std::vector<Card> cards;
    std::vector<Descriptor> sockets;
};

/// Waits for all ranks that have the same `key`, or until the descriptor `stop` is readable. Needs no lock.
BootstrapClient meet(std::uint64_t key, const Card& own, int stop);

}  // namespace tutti::gpu_double

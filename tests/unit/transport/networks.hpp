// The transports under test. A network is made before any fork. Each rank then opens its end, and once all have done
// so, connects it with everybody's addresses.
#pragma once

#include "transport/shm/shm_transport.hpp"
#include "transport/ucx/ucx_transport.hpp"

#include <doctest/doctest.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace tutti::test {

/// Whether `Ucx` runs on RDMA, as in the guest of scripts/test-rdma.
inline bool has_rdma() { return std::getenv("EXPECT_RDMA") != nullptr; }

class Network {
public:
    virtual ~Network() = default;

    /// Returns the rank's address.
    virtual std::string open(int rank) = 0;
    virtual std::unique_ptr<detail::Transport> connect(int rank, const std::vector<std::string>& addresses) = 0;
};

class Shm final : public Network {
public:
    explicit Shm(int size) : memory_(detail::make_host_memory(size)) {}

    std::string open(int rank) override { return wakeup_sockets_[rank].address(); }

    std::unique_ptr<detail::Transport> connect(int rank, const std::vector<std::string>& addresses) override {
        std::vector<detail::Neighbour> neighbours;
        neighbours.reserve(addresses.size());
        for (const std::string& address : addresses)
            neighbours.push_back({static_cast<int>(neighbours.size()), address});
        return detail::make_shm_transport(rank, neighbours, std::move(wakeup_sockets_.at(rank)), memory_, {},
                                          {.is_oversubscribed = rank % 2 == 0});
    }

private:
    detail::Descriptor memory_;
    std::map<int, detail::WakeupSocket> wakeup_sockets_;
};

inline detail::ProofSource proofs_of_job(std::uint64_t job) {
    return [job](int from, int to) { return detail::FrameProof{job, static_cast<std::uint64_t>(from << 16 | to)}; };
}

inline detail::KeySource keys_of_job(std::uint8_t job) {
    return [job](int from, int to) {
        return detail::FrameKey{job, static_cast<std::uint8_t>(from), static_cast<std::uint8_t>(to)};
    };
}

class Ucx : public Network {
public:
    explicit Ucx(int size, detail::KeySource keys = {}) : size_(size), keys_(std::move(keys)) {}

    std::string open(int rank) override {
        return (ends_[rank] = detail::make_ucx_transport(rank, size_, {"lo"}, proofs_of_job(1), keys_))->address();
    }

    std::unique_ptr<detail::Transport> connect(int rank, const std::vector<std::string>& addresses) override {
        ends_.at(rank)->set_addresses(addresses);
        return std::move(ends_.at(rank));
    }

private:
    int size_;
    detail::KeySource keys_;
    std::map<int, std::unique_ptr<detail::UcxTransport>> ends_;
};

class EncryptedUcx final : public Ucx {
public:
    explicit EncryptedUcx(int size) : Ucx(size, keys_of_job(1)) {}
};

}  // namespace tutti::test

TYPE_TO_STRING_AS("shm", tutti::test::Shm);
TYPE_TO_STRING_AS("ucx", tutti::test::Ucx);
TYPE_TO_STRING_AS("encrypted ucx", tutti::test::EncryptedUcx);

#include "connections.hpp"

#include "arithmetic.hpp"

namespace tutti::gpu_double {
namespace {

/// A collective has three algorithms, among which its size chooses.
std::uint64_t algorithm_of(const Operation& operation) {
    if (!operation.is_collective()) return 0;
    const std::size_t bytes = operation.header.signature.count * size_of(operation.header.signature.type);
    return bytes < (std::size_t{1} << 12) ? 0 : bytes < (std::size_t{1} << 20) ? 1 : 2;
}

Call partners_call(Call call) { return call == Call::send ? Call::receive : call == Call::receive ? Call::send : call; }

}  // namespace

bool begin_connecting(const std::vector<Operation>& operations) {
    bool any = false;
    for (const Operation& operation : operations) {
        Communicator& communicator = *operation.communicator;
        const Header notice{Header::Kind::connecting, operation.header.signature, algorithm_of(operation)};
        for (const int peer : operation.partners()) {
            if (peer == communicator.rank) continue;
            if (!communicator.own_connections.emplace(peer, notice.signature.call, notice.sequence).second) continue;
            communicator.mesh.post(peer, notice);
            any = true;
        }
    }
    return any;
}

bool are_connected(const std::vector<Operation>& operations) {
    return std::ranges::all_of(operations, [](const Operation& operation) {
        const Communicator& communicator = *operation.communicator;
        const Call call = partners_call(operation.header.signature.call);
        return std::ranges::all_of(operation.partners(), [&](int peer) {
            return peer == communicator.rank ||
                   communicator.peers_connections.contains({peer, call, algorithm_of(operation)});
        });
    });
}

}  // namespace tutti::gpu_double

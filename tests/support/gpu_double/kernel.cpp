#include "kernel.hpp"

#include <array>
#include <cstring>
#include <numeric>

#include "arithmetic.hpp"

namespace tutti::gpu_double {
namespace {

using Bytes = std::span<std::byte>;

std::string describe(const Signature& signature) {
    return std::string(name_of(signature.call)) + "(count " + std::to_string(signature.count) + ", type " +
           std::to_string(signature.type) + ", op " + std::to_string(signature.op) + ", root " +
           std::to_string(signature.root) + ")";
}

bool fit_together(Signature own, const Signature& peers) {
    if (channel_of(own.call) != Channel::collective) own.call = peers.call;
    return own == peers;
}

/// Each function that returns `bool` says whether the kernel can go on.
class Execution {
public:
    Execution(Communicator& communicator, const Settings& settings)
        : communicator_(communicator), mesh_(communicator.mesh), settings_(settings) {}

    /// Sends and receives are all under way before anything is waited for.
    bool run(std::vector<Operation>& operations) {
        std::size_t bytes = 0;
        for (Operation& operation : operations) {
            operation.header.begin = latest_begin_;
            std::ranges::copy(operation.device_scalar.bytes, reinterpret_cast<std::byte*>(&operation.header.scalar));
            if (!operation.is_collective()) mesh_.post(operation.peer, operation.header, operation.input.bytes);
            bytes += operation.bytes();
        }
        for (const Operation& operation : operations) {
            if (operation.is_collective() && !run_collective(operation)) return false;
        }
        for (const Operation& operation : operations) {
            if (operation.is_collective()) continue;
            if (!collect(operation)) return false;
            std::ranges::copy(messages_.front().payload(), operation.output.bytes.begin());
        }
        return mesh_.sleep_until(latest_begin_ + time_to_move(bytes, settings_.kernel_bandwidth));
    }

private:
    /// The share of a buffer that belongs to `rank`.
    Bytes chunk(const Operation& operation, Bytes whole, int rank) const {
        const std::size_t element = size_of(operation.header.signature.type);
        const auto start = [&](int index) { return whole.size() / element * index / communicator_.size * element; };
        return whole.subspan(start(rank), start(rank + 1) - start(rank));
    }

    Bytes input_for(const Operation& operation, int peer) const {
        const Signature& signature = operation.header.signature;
        switch (signature.call) {
        case Call::all_reduce:
        case Call::reduce_scatter: return chunk(operation, operation.input.bytes, peer);
        case Call::reduce: return peer == signature.root ? operation.input.bytes : Bytes();
        default: return operation.input.bytes;
        }
    }

    /// Takes one message from each partner, and waits until this rank's own have left.
    bool collect(const Operation& operation) {
        const std::vector<int> partners = operation.partners();
        messages_.clear();
        for (const int peer : partners) {
            std::optional<Message> message = mesh_.take(peer, operation.header);
            if (!message || !mesh_.flush(peer)) return false;
            latest_begin_ = std::max(latest_begin_, message->header.begin);
            messages_.push_back(std::move(*message));
        }
        for (std::size_t index = 0; index < partners.size(); ++index) {
            const Signature& peers = messages_[index].header.signature;
            if (fit_together(operation.header.signature, peers)) continue;
            const Lock lock(state().mutex);
            if (state().settings.tolerate_disagreement) return false;
            fault("ranks disagree on an operation: rank " + std::to_string(communicator_.rank) + " calls " +
                  describe(operation.header.signature) + ", rank " + std::to_string(partners[index]) + " calls " +
                  describe(peers));
        }
        return true;
    }

    /// As round a ring, starting after this rank: the order of a sum depends on where in the buffer it lies.
    void reduce_into(const Signature& signature, Bytes result) const {
        std::vector<Contribution> contributions;
        for (int step = 1; step <= communicator_.size; ++step) {
            const Message& message = messages_[(communicator_.rank + step) % communicator_.size];
            contributions.push_back({message.payload(), message.header.scalar});
        }
        reduce(signature.type, signature.op, contributions, result);
    }

    void concatenate_into(Bytes result) const {
        auto next = result.begin();
        for (const Message& message : messages_) next = std::ranges::copy(message.payload(), next).out;
    }

    /// Every rank hears from every other, so none finishes before all have come.
    bool run_collective(const Operation& operation) {
        const Signature& signature = operation.header.signature;
        const Bytes output = operation.output.bytes;
        for (const int peer : operation.partners()) mesh_.post(peer, operation.header, input_for(operation, peer));
        if (!collect(operation)) return false;
        if (signature.call == Call::reduce || signature.call == Call::reduce_scatter) {
            reduce_into(signature, output);
            return true;
        }
        if (signature.call == Call::all_reduce) {
            const Bytes own = chunk(operation, output, communicator_.rank);
            reduce_into(signature, own);
            for (const int peer : operation.partners()) mesh_.post(peer, operation.header, own);
            if (!collect(operation)) return false;
        }
        concatenate_into(output);
        return true;
    }

    Communicator& communicator_;
    Mesh& mesh_;
    const Settings& settings_;
    Time latest_begin_ = now();
    std::vector<Message> messages_;
};

bool ends_in_junk(const Settings& settings, const Operation& operation) {
    if (settings.breakdown != Breakdown::either) return settings.breakdown == Breakdown::junk;
    return std::mt19937_64(settings.seed * 1'000'003 + operation.header.sequence * 1009 +
                           operation.communicator->rank)() %
               2 ==
           0;
}

void break_down(const Kernel& kernel, const Settings& settings) {
    Communicator& communicator = *kernel.operations.front().communicator;
    if (kernel.injected_error != ncclSuccess || !ends_in_junk(settings, kernel.operations.front())) {
        communicator.mesh.await_interruption();
    }
    communicator.spoiled = true;
    communicator.mesh.drop_payloads();
    for (const Operation& operation : kernel.operations) {
        fill_with_junk(operation.output.bytes);
        Header notice = operation.header;
        notice.kind = Header::Kind::abandoned;
        for (const int peer : operation.partners()) communicator.mesh.post(peer, notice);
    }
}

}  // namespace

std::size_t Operation::bytes() const {
    return std::max({input.bytes.size(), output.bytes.size(), header.signature.count * size_of(header.signature.type)});
}

std::vector<int> Operation::partners() const {
    if (!is_collective()) return {peer};
    std::vector<int> ranks(communicator->size);
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
}

const char* name_of(Call call) {
    constexpr std::array names{"ncclAllReduce",     "ncclReduce", "ncclBroadcast", "ncclAllGather",
                               "ncclReduceScatter", "ncclSend",   "ncclRecv"};
    return names[static_cast<std::size_t>(call)];
}

void run_kernel(Kernel& kernel) {
    Communicator& communicator = *kernel.operations.front().communicator;
    Lock lock(state().mutex);
    const Settings settings = state().settings;
    if (kernel.injected_error != ncclSuccess) {
        communicator.error = explain(kernel.injected_error, "the test made this kernel fail");
        state().changed.notify_all();
    }
    if (kernel.is_lost) {
        communicator.has_lost_data = communicator.spoiled = true;
        return;
    }
    lock.unlock();
    const bool can_start =
        kernel.injected_error == ncclSuccess && !communicator.spoiled && communicator.mesh.sleep_until({});
    if (!can_start || !Execution(communicator, settings).run(kernel.operations)) break_down(kernel, settings);
}

}  // namespace tutti::gpu_double

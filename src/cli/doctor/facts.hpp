#pragma once

#include <tutti/runtime.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti::detail::doctor {

/// What one rank knows of itself and of its machine.
struct Facts {
    std::string version{};
    bool is_optimised = true;
    std::vector<std::string> variable_warnings{};

    std::string hostname{};
    std::string system{};         ///< "Linux 6.1.0"
    std::string kernel{};         ///< Equal for the ranks of one machine.
    std::string sharing_scope{};  ///< Equal for those that also have one network namespace and one user.
    int host = 0;

    std::vector<int> cpus{};
    bool is_oversubscribed = false;
    std::optional<double> cpu_quota{};

    std::vector<int> by_memory{};  ///< The ranks that it reaches through shared memory.
    std::vector<int> by_ucx{};
    bool may_read_neighbour = true;

    std::vector<std::string> interfaces{};  ///< "eth0 10.0.0.5 (25 Gb/s)"
    std::vector<std::string> rdma_ports{};
    std::vector<std::string> rails{};
    std::string encryption_reason{};            ///< Empty unless data between hosts is encrypted.
    std::optional<std::uint64_t> lock_limit{};  ///< In bytes.
    std::string ucx_version{};
    std::string ucx_obstacle{};

    bool expects_gpus = false;  ///< The machine has some, or the user asks for them.
    bool are_gpus_hidden = false;
    int gpus = 0;
    std::string only_gpu{};         ///< The identity of its GPU, if it sees just one.
    std::string library_version{};  ///< Of their collective library. Only the first rank of a host asks for it.
    std::string gpu_unavailable_reason{};
};

/// A collective. Returns every rank's, but the lists of whom they reach only for the first rank of each host.
std::vector<Facts> gather_facts(const Runtime& runtime);

}  // namespace tutti::detail::doctor

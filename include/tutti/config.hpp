#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/log.hpp>
#include <tutti/store.hpp>

#include <optional>
#include <string>

namespace tutti {

/// A rank's settings. A field that is left empty is read from the variable `TUTTI_<FIELD>`, or else has its default.
struct Config {
    /// The deadline of an operation whose options give none. Default: 30 minutes.
    std::optional<std::chrono::milliseconds> timeout{};

    /// How long an operation waits before a warning names the absent ranks. Default: 60 seconds.
    std::optional<std::chrono::milliseconds> stall_warning{};

    /// How long a frozen or cut-off rank may stay silent before it counts as lost. Default: 30 seconds.
    std::optional<std::chrono::milliseconds> liveness{};

    /// How long a rank waits for the others to join. Default: 5 minutes.
    std::optional<std::chrono::milliseconds> startup_timeout{};

    /// Forces the algorithm of this name, at every size, for each collective that has it. It must be the same on all
    /// ranks. Default: "auto".
    std::optional<std::string> algorithm{};

    /// How many of a set's collectives run side by side, from 1 to 16. It must be the same on all ranks. Default: 1 for
    /// a set on one host, and otherwise 4, rounded up to a multiple of the number of interfaces.
    std::optional<int> lanes{};

    /// Whether collectives first combine data within each host, so that it crosses the network once for a host. It must
    /// be the same on all ranks. Default: they do, unless `algorithm` names one that is not hierarchical.
    std::optional<bool> hierarchical{};

    /// Treats each run of this many members as one host of the hierarchy. It must be the same on all ranks.
    std::optional<int> group_size{};

    /// Makes the bits of a reduction depend only on its inputs and the number of members. It must be the same on all
    /// ranks. Default: false.
    std::optional<bool> reproducible{};

    /// The network interfaces between hosts, with commas: "eth0,eth1". Lanes are spread over them, and all ranks must
    /// name as many. Default: the one that leads to the coordinator.
    std::optional<std::string> interface{};

    /// The TCP ports that a job on several hosts may listen at, for a firewall: "50000-50100". Default: any.
    std::optional<std::string> ports{};

    /// Whether this rank may pass device buffers. Turn it off on a rank that passes host buffers where others pass
    /// device buffers. Default: it may if the program includes `tutti/cuda.hpp`, NVIDIA's driver is installed and
    /// `CUDA_VISIBLE_DEVICES` is not empty, or if it includes `tutti/opencl.hpp` and OpenCL's loader is installed.
    std::optional<bool> gpu{};

    /// Whether NCCL also carries data between hosts, when all members pass device buffers. Otherwise UCX does. It must
    /// be the same on all ranks. Default: true.
    std::optional<bool> nccl_across_hosts{};

    /// How many lines of `Runtime::flight_record` are printed when an error ends this rank, from 0 to 256. Default: 6.
    std::optional<int> flight_recorder{};

    /// The path of a table from `tutti bench --tune`, which takes the place of the built-in choice of algorithms. Rank
    /// 0 reads it for all, and it must be set on all ranks or on none. Default: "", for no table.
    std::optional<std::string> tuning{};

    /// The least severe level that is logged. Default: `LogLevel::warning`.
    std::optional<LogLevel> log_level{};

    /// The path of a trace to write, for Perfetto and `tutti trace`. On several hosts, the process that holds the
    /// coordinator must have been given it: `tutti run --trace`, or else rank 0. Default: "", for no trace.
    std::optional<std::string> trace{};

    /// This rank's number in the job, from 0. Default: what the launcher says.
    std::optional<int> rank{};

    /// The number of ranks in the job. Default: what the launcher says, or 1 without a launcher.
    std::optional<int> size{};

    /// Where rank 0 listens for the others: "node0:29400", or "@name" within one host. Default: the launcher's choice.
    std::optional<std::string> coordinator{};

    /// The secret that all ranks must know. Default: the launcher's, or the text of `~/.tutti-key`.
    std::optional<std::string> key{};

    /// Takes the place of `coordinator`: rank 0 listens at a free port, and publishes that here with a fresh secret, to
    /// which `key` is added. `rank` and `size` must be given too. It has no variable.
    std::shared_ptr<Store> store{};

    /// How many threads share the copying and reducing of a large operation while the program waits for it, from 1 to
    /// 256. Default: this rank's share of the cores that it is bound to.
    std::optional<int> threads{};

    /// Whether data between hosts is encrypted and authenticated under the job's secret. It must be the same on all
    /// ranks. Default: it is if a rank has an address that is not a private one.
    std::optional<bool> encrypt{};
};

}  // namespace tutti

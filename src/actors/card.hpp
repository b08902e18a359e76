#pragma once

#include <string>
#include <vector>

#include "bootstrap/placement.hpp"
#include "bootstrap/settings.hpp"

namespace tutti::detail {

/// What a rank tells the others about itself when it joins.
struct Card {
    static Card of_this_rank(const Settings& settings, const Placement& placement, std::string doorbell,
                             std::string address);
    static Card parse(const std::string& text);
    std::string text() const;

    std::string machine;  ///< Equal for ranks under one kernel.
    std::string network;  ///< Equal for ranks that have the same loopback interface.
    std::string host;     ///< Equal for ranks that can share memory, and are meant to.
    std::string doorbell;
    std::string address;              ///< From which it reaches the coordinator, if that is on another host.
    std::vector<std::string> shared;  ///< The values of `shared_settings`.
    bool has_gpu = false;             ///< It may pass device buffers.
    int place = 0;                    ///< Its rank, or the first rank in whose place a replacement comes.
    std::vector<int> cpus;            ///< Those that it may run on.
};

}  // namespace tutti::detail

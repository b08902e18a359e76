#pragma once

#include <tutti/future.hpp>
#include <tutti/ragged.hpp>

#include <cstddef>
#include <span>
#include <vector>

#include "train/named/private_sets.hpp"
#include "train/named/rounds.hpp"

namespace tutti::detail::named {

/// One collective, which carries one request or several fused ones.
class FusedCollective {
public:
    /// Starts the matches that have no error. What is fused, and the order, depend only on what members agree on.
    static std::vector<FusedCollective> start_all(std::span<const Match> matches, const PrivateSets& sets);

    const std::vector<NamedRequest*>& requests() const noexcept { return requests_; }

    /// Blocks until the results are in place, or throws. Either way the buffers are free afterwards.
    void finish();

private:
    explicit FusedCollective(const Match& match) : requests_{match.request}, on_device_(match.on_device) {}

    void start(const PrivateSets& sets);
    void start_alone(const ProcessSet& set, const ReductionOptions& options);
    void start_fused(const ProcessSet& set, const ReductionOptions& options);

    std::vector<NamedRequest*> requests_;
    bool on_device_;
    Future<> plain_;
    Future<Ragged<std::byte>> ragged_;
};

}  // namespace tutti::detail::named

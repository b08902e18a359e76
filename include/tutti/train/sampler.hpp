#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace tutti::train {

/// All members give the same, the seed too: each takes its own share of one order.
struct SamplerOptions {
    std::size_t samples = 0;
    std::size_t batch = 0;  ///< On all members together.
    std::uint64_t seed = 0;
    bool shuffle = true;     ///< Anew for each epoch.
    bool drop_last = false;  ///< Whether an epoch leaves out the samples that do not fill a batch.
};

/// Says which samples this member takes for each batch. Any thread may ask, and copies may be asked in its place.
///
/// A batch, which is the members' indices in rank order, depends on the options and its number alone: not on the number
/// of members, the platform or earlier calls. Each sample comes once in an epoch, so the epoch's last batch may be
/// short. Batch numbers count from 0 and run on through the epochs, so a resumed run needs only its step. A negative
/// one throws `Errc::invalid_argument`.
///
/// **Agreement.** The constructor starts to compare the members' options. The first question about a batch
/// blocks until all members have made their samplers, and so does the destructor of one that was never asked. If the
/// options differ, every such call throws `Errc::mismatch`, which does not fail the set. Later calls do not
/// communicate, and work in a forked child or without a `Runtime` too.
class TUTTI_API Sampler {
public:
    /// Makes a `duplicate` of `set`, so all members construct it, in the same order as their other duplicates. Throws
    /// `Errc::invalid_argument` on a non-member, or if an epoch would have no batch.
    Sampler(const ProcessSet& set, const SamplerOptions& options);
    Sampler(const Sampler&) = default;  // no move: a sampler is never empty
    Sampler& operator=(const Sampler&) = default;

    std::int64_t batches_per_epoch() const noexcept;

    /// This member's `share_of` the batch. It is empty on some members if the batch is smaller than the set.
    std::vector<std::size_t> indices(std::int64_t batch_number) const;

    /// How many samples the batch has on all members together.
    std::size_t global_size(std::int64_t batch_number) const;

    /// What to multiply this member's mean loss by, so that the average over the members is the mean over the whole
    /// batch. It is 1 if the members' shares are equal, and 0 if this member's is empty.
    double weight(std::int64_t batch_number) const;

private:
    struct State;
    std::shared_ptr<const State> state_;
};

}  // namespace tutti::train

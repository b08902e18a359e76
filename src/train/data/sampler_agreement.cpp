#include "train/data/sampler_agreement.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <thread>

#include "base/text.hpp"

namespace tutti::train {

void tutti_serialize(auto& archive, SamplerOptions& options) {
    archive(options.samples, options.batch, options.seed, options.shuffle, options.drop_last);
}

namespace detail {

namespace {

template <class T>
void expect_equal_option(const ProcessSet& set, const std::vector<SamplerOptions>& all, std::string_view name,
                         T SamplerOptions::* field) {
    std::vector<int> mismatching_ranks;
    std::size_t first_mismatching = 0;
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
        if (all[rank].*field == all[0].*field) continue;
        if (mismatching_ranks.empty()) first_mismatching = rank;
        mismatching_ranks.push_back(set.members()[rank]);
    }
    if (mismatching_ranks.empty()) return;
    const int first = set.members()[0];
    std::string message = fmt::format("the samplers' option {} is {} on rank {}, but {} on rank {}", name,
                                      all[0].*field, first, all[first_mismatching].*field, mismatching_ranks[0]);
    if (mismatching_ranks.size() > 1)
        message += fmt::format(" ({} differ from rank {})", tutti::detail::ranks_text(mismatching_ranks), first);
    mismatching_ranks.insert(mismatching_ranks.begin(), first);
    throw Error(Errc::mismatch, message + "; give all members the same, since each takes its own share of one order",
                mismatching_ranks);
}

void expect_equal_options(const ProcessSet& set, const std::vector<SamplerOptions>& all) {
    expect_equal_option(set, all, "samples", &SamplerOptions::samples);
    expect_equal_option(set, all, "batch", &SamplerOptions::batch);
    expect_equal_option(set, all, "seed", &SamplerOptions::seed);
    expect_equal_option(set, all, "shuffle", &SamplerOptions::shuffle);
    expect_equal_option(set, all, "drop_last", &SamplerOptions::drop_last);
}

[[noreturn]] void refuse_forked_child() {
    throw Error(Errc::closed,
                "this process was forked before the members had compared their samplers; call indices() once before "
                "the fork");
}

}  // namespace

SamplerAgreement::SamplerAgreement(const ProcessSet& set, const SamplerOptions& options)
    : set_(set), process_(::getpid()), is_agreed_(set.size() == 1) {
    if (is_agreed_) return;
    all_options_ =
        duplicate_.emplace(set.duplicate()).allgather_value(options, {.name = "Sampler, which all members make"});
}

void SamplerAgreement::expect() {
    if (is_agreed_) return;
    const bool is_child = ::getpid() != process_;
    std::unique_lock hold(mutex_, std::try_to_lock);
    if (!hold) {
        if (is_child) refuse_forked_child();  // the holder may be a thread that only the parent has
        hold.lock();
    }
    if (duplicate_) {
        try {
            wait_for_members(*duplicate_);
            expect_equal_options(set_, all_options_.get());
            is_agreed_ = true;
        } catch (const Error& error) {
            if (is_child && error.code() == Errc::closed) refuse_forked_child();
            error_ = std::current_exception();
        }
        duplicate_.reset();
    }
    if (error_) std::rethrow_exception(error_);
}

/// A member that has failed the set, as a body of an elastic loop does when it throws, may never make its sampler.
void SamplerAgreement::wait_for_members(const ProcessSet& duplicate) {
    constexpr std::chrono::microseconds longest_pause{2000};
    for (std::chrono::microseconds pause{20}; !all_options_.ready(); pause = std::min(2 * pause, longest_pause)) {
        if (set_.failed()) {
            duplicate.abort("the sampler's set has failed");
            std::array<char, 1> nothing{};
            set_.receive(nothing, set_.rank()).get();  // throws the set's error
        }
        std::this_thread::sleep_for(pause);
    }
}

}  // namespace detail

}  // namespace tutti::train

#include "train/data/sampler_agreement.hpp"

#include <tutti/when_any.hpp>

#include <unistd.h>

#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

[[noreturn]] void refuse_forked_child() {
    throw Error(Errc::closed,
                "this process was forked before the members had compared their samplers; call indices() once before "
                "the fork");
}

}  // namespace

SamplerAgreement::SamplerAgreement(const ProcessSet& set, const SamplerOptions& options)
    : agreement_{set, "Sampler, which all members make", "the samplers differ",
                 "give all members the same options, since each takes its own share of one order"},
      process_(::getpid()),
      is_agreed_(set.size() == 1) {
    if (is_agreed_) return;
    const MemberReport own{.values = {{"the option samples", fmt::to_string(options.samples)},
                                      {"the option batch", fmt::to_string(options.batch)},
                                      {"the option seed", fmt::to_string(options.seed)},
                                      {"the option shuffle", fmt::to_string(options.shuffle)},
                                      {"the option drop_last", fmt::to_string(options.drop_last)}}};
    reports_ = duplicate_.emplace(set.duplicate()).allgather_value(own, {.name = agreement_.label});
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
            agreement_.check(reports_.get());
            is_agreed_ = true;
        } catch (const Error& error) {
            if (is_child && error.code() == Errc::closed) refuse_forked_child();
            error_ = std::current_exception();
        } catch (const std::bad_alloc&) {
            error_ = tutti::detail::out_of_memory_error();
        }
        duplicate_.reset();
    }
    if (error_) std::rethrow_exception(error_);
}

/// A member that has failed the set, as a body of an elastic loop does when it throws, may never make its sampler.
void SamplerAgreement::wait_for_members(const ProcessSet& duplicate) {
    if (reports_.ready()) return;
    Future<> failed = agreement_.set.when_failed();
    if (when_any(reports_, failed).get() == 0) return;
    const std::optional<Error> error = agreement_.set.error();
    if (!error) return;  // the rank is leaving, which ends the other wait too
    duplicate.abort("the sampler's set has failed");
    throw Error(*error);
}

}  // namespace tutti::train::detail

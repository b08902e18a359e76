#include <tutti/train/named.hpp>

#include <unistd.h>

#include "train/named/negotiator.hpp"

namespace tutti::train {

namespace {

using tutti::detail::named::Negotiator;

/// A forked child leaves a negotiator alone: its threads are missing, and one of them may have held its mutex.
struct NegotiatorDeleter {
    bool is_forked() const noexcept { return ::getpid() != process; }

    void operator()(Negotiator* negotiator) const noexcept {
        if (!is_forked()) delete negotiator;
    }

    pid_t process = ::getpid();
};

Negotiator* unless_forked(const std::shared_ptr<Negotiator>& negotiator) noexcept {
    return std::get_deleter<NegotiatorDeleter>(negotiator)->is_forked() ? nullptr : negotiator.get();
}

}  // namespace

NamedCollectives::NamedCollectives(const ProcessSet& set) try : negotiator_(new Negotiator(set), NegotiatorDeleter{}) {
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Future<> NamedCollectives::submit(std::string_view name, const Call& call, const ConstBuffer& in,
                                  const Buffer& out) const try {
    if (Negotiator* negotiator = unless_forked(negotiator_)) return negotiator->submit(name, call, in, out);
    return Promise().future();  // which, outside the job, has failed with `Errc::closed`
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

NamedCollectives::Statistics NamedCollectives::statistics() const {
    const Negotiator* negotiator = unless_forked(negotiator_);
    return negotiator != nullptr ? negotiator->statistics() : Statistics{};
}

}  // namespace tutti::train

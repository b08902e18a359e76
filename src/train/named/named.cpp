#include <tutti/train/named.hpp>

#include <unistd.h>

#include "train/named/negotiator.hpp"

namespace tutti::train {

namespace {

using tutti::detail::named::Matcher;

/// A forked child leaves a matcher alone: its threads are missing, and one of them may have held its mutex.
struct MatcherOwner {
    bool is_forked() const noexcept { return ::getpid() != process; }

    void operator()(Matcher* matcher) const noexcept {
        if (!is_forked()) delete matcher;
    }

    pid_t process = ::getpid();
};

Matcher* unless_forked(const std::shared_ptr<Matcher>& matcher) noexcept {
    return std::get_deleter<MatcherOwner>(matcher)->is_forked() ? nullptr : matcher.get();
}

}  // namespace

NamedCollectives::NamedCollectives(const ProcessSet& set) : matcher_(new Matcher(set), MatcherOwner{}) {}

Future<> NamedCollectives::submit(std::string_view name, const Call& call, const ConstBuffer& in,
                                  const Buffer& out) const {
    if (Matcher* matcher = unless_forked(matcher_)) return matcher->submit(name, call, in, out);
    return Promise().future();  // which, outside the job, has failed with `Errc::closed`
}

NamedCollectives::Statistics NamedCollectives::statistics() const {
    const Matcher* matcher = unless_forked(matcher_);
    return matcher != nullptr ? matcher->statistics() : Statistics{};
}

}  // namespace tutti::train

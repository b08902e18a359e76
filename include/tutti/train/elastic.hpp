#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>

namespace tutti::train {

class Checkpoint;
class Trainer;

namespace detail {
class Attempt;
}

/// What `run_elastic` gives its body. It is valid until that call of the body ends. Its tasks are collectives of
/// `set()`, to be awaited one at a time.
class TUTTI_API Elastic {
public:
    /// The present members. Make everything that needs a set from this one, inside the body.
    const ProcessSet& set() const noexcept;

    /// Says what the state is, and fills it. Await it once in the body, with a trainer that has started. That is then
    /// at the last commit that all survivors made, `steps()` included.
    ///
    /// The checkpoint in `folder` is loaded instead if there has been no commit yet, or if only lost ranks held some
    /// of the state. In the first case there need be no checkpoint; in the second its absence is `Errc::peer_lost`.
    Task<> restore(Trainer& trainer, std::filesystem::path folder = {});

    /// The same for a loop without a `Trainer`, and the tensors of `state`, which is made on `set()`. Gives their step,
    /// or 0 if there is nothing to fill them from.
    Task<std::int64_t> restore(const Checkpoint& state, std::filesystem::path folder = {});

    /// Copies the state of the trainer that was restored to host memory, between steps. Members that have joined take
    /// part, as in a `save`. Throws `Errc::mismatch` on all if members differ in a tensor of numbers that they share.
    /// Each shard is also copied to another member, which is on another host if there are several.
    ///
    /// If replacements are waiting it admits them, and does not return: the body is destroyed and called again.
    Task<> commit();

    /// The same for the `Checkpoint` that was restored. Members agree on `step`. Its tensors must still exist.
    Task<> commit(std::int64_t step);

private:
    friend detail::Attempt;

    explicit Elastic(detail::Attempt& attempt) noexcept : attempt_(&attempt) {}

    detail::Attempt* attempt_;
};

/// Calls `body` on all members of `set`, and calls it again whenever a member is lost or a replacement is admitted:
///
///     co_await run_elastic(world, [&](Elastic& elastic) { return train(elastic, data); });
///
///     Task<> train(Elastic& elastic, const Data& data) {
///         Trainer trainer(elastic.set(), strategy, update);
///         ...
///         co_await trainer.start();
///         co_await elastic.restore(trainer);
///         while (trainer.batches() < steps) {
///             ...
///             co_await trainer.step();
///             if (trainer.batches() % 10 == 0) co_await elastic.commit();
///         }
///     }
///
/// It ends alike on all survivors. It gives their set once a call of `body` has returned on every rank that began it.
/// An error that no loss explains, such as a mismatch or an exception of the program's, is thrown on all.
///
/// A body that still waits when another member's has failed is destroyed, as any suspended task may be.
///
/// A replacement passes its `world`, and must call no collective of that before.
TUTTI_API Task<ProcessSet> run_elastic(ProcessSet set, std::function<Task<>(Elastic&)> body);

}  // namespace tutti::train

#pragma once

#include <tutti/buffer.hpp>
#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>
#include <tutti/train/checkpoint.hpp>
#include <tutti/train/strategy.hpp>
#include <tutti/when_all.hpp>

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tutti::train {

class Classifier;
class Elastic;

namespace detail {
struct ParameterEntry;
struct TrainerImpl;
class TrainerAccess;
}  // namespace detail

struct ParameterOptions {
    /// Your own storage for the gradient, with the parameter's type and count, on the host or the device. Without it
    /// the trainer allocates storage where the parameter is, in which a bucket's gradients lie side by side.
    ///
    /// For a parameter that is sharded or has master weights, it is where the parameter is, and may be `float`.
    std::optional<Buffer> gradient{};

    /// The members that share the parameter. It may differ from rank to rank, as after `split`. A rank that is not
    /// included keeps its own parameter and gradient. Default: all of the trainer's.
    std::optional<ProcessSet> set{};

    /// No member shares it.
    bool local = false;

    /// Parameters with the same group travel in one bucket, whatever its size, if their gradients are in one place.
    std::string_view group{};

    /// Its gradient is reported as some of its rows. The parameter must have a shape.
    bool sparse = false;
};

/// Some rows of a gradient, in host memory. The others are zero.
struct SparseGradient {
    std::span<const std::int64_t> indices;  ///< Ascending, without repeats.
    ConstBuffer rows;
};

/// The elements of a parameter that this member's update changes, from `offset` on. They are all of them, unless the
/// strategy has `sharding`.
template <class Elements = Buffer>
struct ParameterShare {
    std::size_t offset;
    Elements weights;   ///< The master weights, if the parameter has them.
    Elements gradient;  ///< The combined gradient, in the type of `weights`. Empty before `start`, and if it is sparse.
};

/// A handle to a registered parameter. It is valid as long as its trainer.
class TUTTI_API Parameter {
public:
    const std::string& name() const noexcept;
    Buffer value() const noexcept;

    /// Where the gradient is, from `start` on. Write it before `ready`, and read the combined one in the update.
    ///
    /// For a parameter that is sharded or has master weights it is one pass's gradient, whose memory is lent from this
    /// call until `ready`. Ask for it in every pass, and use `share()` in the update.
    Buffer gradient() const;

    /// The same for one in host memory. Throws `Errc::invalid_argument` if it is not, or has another type.
    template <Number T>
    std::span<T> gradient() const {
        return on_host<T>(gradient(), "gradient");
    }

    /// What an update works on, under any strategy. It stays in place from `start` on. Before that it gives the size of
    /// the optimiser's state.
    ParameterShare<> share() const noexcept;

    /// The same for one in host memory. Throws `Errc::invalid_argument` if it is not, or has another type.
    template <Number T>
    ParameterShare<std::span<T>> share() const {
        const ParameterShare<> buffers = share();
        return {buffers.offset, on_host<T>(buffers.weights, "share"), on_host<T>(buffers.gradient, "gradient")};
    }

    /// Whether `gradient()` has that of an earlier pass of this step. Then add to it; otherwise overwrite it.
    ///
    /// In the update: whether any member that shares it has reported it in this step. All of them get the same answer,
    /// so the update can skip a parameter that nobody used. Under local SGD it speaks of this member alone.
    bool holds_gradient() const noexcept;

    /// Whether this pass has reported it, so that the gradient is the trainer's.
    bool is_reported() const noexcept;

    /// Of a sparse parameter, in the update.
    SparseGradient sparse_gradient() const;

private:
    friend class Trainer;
    friend detail::TrainerAccess;

    explicit Parameter(detail::ParameterEntry& entry) noexcept : entry_(&entry) {}

    void check_on_host(const Buffer& buffer, ElementType type, std::string_view role) const;

    template <Number T>
    std::span<T> on_host(const Buffer& buffer, std::string_view role) const {
        check_on_host(buffer, element_type_of<T>, role);
        return {static_cast<T*>(buffer.data()), buffer.count()};
    }

    detail::ParameterEntry* entry_;
};

/// What the adaptive period of local SGD needs to know.
struct StepReport {
    double loss = 0;  ///< This member's mean.
    double learning_rate = 0;
};

/// Keeps the members' parameters together while they train. The loop is the same for every strategy:
///
///     Trainer trainer(world, strategy, [&](std::int64_t step) { optimizer.update(step); });
///     std::vector<Parameter> parameters;
///     for (Layer& layer : layers) parameters.push_back(trainer.add(layer.name, layer.weights));
///     co_await trainer.start();
///     for (const Batch& batch : batches) {
///         forward(batch);
///         for (std::size_t index = layers.size(); index-- > 0;) {
///             backward(layers[index], parameters[index].gradient<float>());
///             trainer.ready(parameters[index]);
///         }
///         co_await trainer.step();
///     }
///     co_await trainer.join();
///
/// Its tasks are collectives, to be awaited one at a time. A misuse throws `Errc::invalid_argument` and changes
/// nothing. Any other error in a step, the update's too, ends the run on all members: every later call throws it.
class TUTTI_API Trainer {
public:
    /// Changes the parameters by their gradients. `step` counts the updates from 1.
    using Update = std::function<void(std::int64_t step)>;

    /// Throws `Errc::invalid_argument` if `strategy` has choices that conflict. It takes no communication.
    Trainer(const ProcessSet& set, const Strategy& strategy, Update update);

    /// An update is a plain function: nothing would await a task or a future that it returned.
    template <tutti::detail::StartsWork<std::int64_t> Coroutine>
    Trainer(const ProcessSet& set, const Strategy& strategy, Coroutine an_update_cannot_await) = delete;

    Trainer(Trainer&&) noexcept;
    Trainer& operator=(Trainer&&) noexcept;
    virtual ~Trainer();

    /// The update of a derived class would outlive its object.
    template <class Derived>
        requires(!std::same_as<Derived, Trainer> && std::derived_from<Derived, Trainer>)
    Trainer(Derived&& sliced) = delete;  // NOLINT(bugprone-forwarding-reference-overload)

    template <class Derived>
        requires(!std::same_as<Derived, Trainer> && std::derived_from<Derived, Trainer>)
    Trainer& operator=(Derived&& sliced) = delete;

    // ---- Before `start`. All members add the same, in the order of the forward pass. Buffers outlive the trainer,
    // and one that overlaps another is refused.

    /// `value` has a floating type. A name has at most 256 bytes.
    Parameter add(std::string_view name, Buffer value, const ParameterOptions& options = {});

    /// The set to make a `Classifier` on: all members if the strategy shards it, and otherwise this one alone.
    ProcessSet classifier_set() const;

    /// `classifier` is on `classifier_set()`. Unless that shards it, its parameters must outlive the trainer.
    Parameter add(std::string_view name, Classifier& classifier);

    /// Has checkpoints keep `state` too, such as the momentum of `parameter`, with which it is shared or sharded. Under
    /// `sharding` it has as many elements as this member's `share()`.
    void add_state(Parameter parameter, std::string_view name, Buffer state);

    /// The same for state that all members have alike.
    void add_state(std::string_view name, Buffer state);

    /// The same for state of which each member has its own, such as a generator's.
    void add_own_state(std::string_view name, Buffer state);

    /// Compares the members' strategies and parameters, and throws `Errc::mismatch` on all if they differ. Then copies
    /// each shared parameter and state from the first member of its set.
    Task<> start();

    // ---- In the loop.

    /// Says that this pass has written the gradient, which from now on belongs to the trainer until `step` returns. Any
    /// thread may call it, for the parameters in any order. One that is never reported counts as zeros.
    ///
    /// Under `sharding` it waits while three earlier buckets are still under way, which bounds their memory. If
    /// that once takes 30 s or half the timeout, it logs so and waits no more.
    void ready(Parameter parameter);

    /// For a sparse parameter. `rows` are copied in the call. Indices may repeat.
    void ready(Parameter parameter, std::span<const std::int64_t> indices, ConstBuffer rows);

    /// Ends a backward pass. After the last of an accumulation it awaits the gradients, clips them and calls the
    /// update; under local SGD it then averages the parameters if that is due.
    ///
    /// Under clipping, compression or a loss scale, a step whose combined gradient is not finite is skipped: no member
    /// calls the update, and the gradients are cleared. The 50th such step in a row ends the run with
    /// `Errc::invalid_argument`.
    Task<> step(StepReport report = {});

    /// Says that this member has no more data, and returns once all have. Meanwhile it takes part in the others' steps
    /// with zeros, and in their saves. Afterwards all have the same parameters, and training may go on.
    Task<> join();

    /// The updates so far. Under local SGD, where a member skips its update alone, skipped steps count too.
    std::int64_t steps() const noexcept;

    /// The steps that were skipped for a gradient that was not finite.
    std::int64_t skipped_steps() const noexcept;

    /// All steps, skipped or not, and so the number of the next batch.
    std::int64_t batches() const noexcept;

    /// The norm of the last gradient before its clipping, or zero if the strategy does not clip.
    double gradient_norm() const noexcept;

    /// What to multiply the loss by before each backward pass. The update gets the gradient without this factor. It is
    /// 1 if the strategy does not scale the loss.
    double loss_scale() const noexcept;

    // ---- Between steps, on all members, of which those that have joined save too. See `Checkpoint`.

    Task<> save(std::filesystem::path folder, SaveOptions options = {});

    /// Returns once the background save, if there is one, is durable, and throws its error. It is no collective.
    Task<> finish_saving();

    /// Restores the parameters, the state and the counts of steps. Returns false if `folder` has no checkpoint.
    Task<bool> load(std::filesystem::path folder);

private:
    friend Elastic;
    friend detail::TrainerAccess;

    std::unique_ptr<detail::TrainerImpl> impl_;
};

}  // namespace tutti::train

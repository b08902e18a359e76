// What a trainer and the adapter of a tensor library ask of each other.
#pragma once

#include <tutti/train/trainer.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tutti::train::detail {

class Adapter {
public:
    virtual ~Adapter() = default;

    /// The last moment to add state.
    virtual void before_start() = 0;

    /// Takes the gradients from the program. After a step's last pass they go to the trainer's storage.
    virtual void end_pass(bool is_last) = 0;

    /// Forgets the gradients that the program has, for which no step will come.
    virtual void discard_gradients() = 0;

    /// Differs between members whose optimisers have different learning rates.
    virtual std::uint64_t digest_of_rates() const = 0;

    /// A collective. Gives all members those buffers of `root`'s module that a forward pass may change.
    virtual Task<> broadcast_buffers(ProcessSet set, int root) = 0;

    /// Copies the library's state to the buffers that were added for it, and back.
    virtual void read_state() = 0;
    virtual void write_state() = 0;

    /// Throws if the library has shares of state that may be another member's, until `note_loading`.
    virtual void require_own_shares() = 0;

    /// The buffers have been filled from a checkpoint or a commit.
    virtual void note_loading() noexcept = 0;

    /// Which state `read_state` could not reach, and what to do about it. Empty if there is none.
    virtual std::string missing_state() const = 0;
};

class TUTTI_API TrainerAccess {
public:
    TrainerAccess(Trainer& trainer, Adapter& adapter) noexcept;

    Parameter add_parameter(std::string_view name, Buffer value) const;
    void add_module_state(std::string_view name, Buffer state) const;

    /// A checkpoint that lacks it still loads.
    void add_optimizer_state(std::string_view name, Buffer state) const;
    void add_optimizer_state(Parameter parameter, std::string_view name, Buffer state) const;

    /// Whether the strategy keeps the combined gradients from the program. Then each is reported with its buffer, which
    /// is copied in the call, and the step combines them.
    bool copies_gradients() const noexcept;
    void ready(Parameter parameter, Buffer gradient) const;

    static bool is_sharded(Parameter parameter) noexcept;

    /// Whether a backward pass that begins now combines its gradients. Throws if none may begin.
    bool reduces_in_backward() const;

    void ready(Parameter parameter) const;

    /// Blocks until the gradients of the adapter's parameters are combined. They may then be reported again.
    void reduce() const;

    static void set_holds_gradient(Parameter parameter, bool holds) noexcept;

    /// Keeps the gradient's storage, even beyond the trainer's life.
    static std::shared_ptr<void> gradient_memory(Parameter parameter) noexcept;

private:
    TrainerImpl& impl_;
};

}  // namespace tutti::train::detail

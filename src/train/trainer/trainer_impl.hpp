#pragma once

#include "train/trainer/state_keeper.hpp"

namespace tutti::train::detail {

/// Owns the parts of a trainer, and starts them.
struct TrainerImpl {
    TrainerImpl(const ProcessSet& set, const Strategy& strategy, Trainer::Update update);
    ~TrainerImpl();

    /// Throws once the trainer has started.
    Registry& registry();

    Task<> start();
    Task<> join();

    TrainerContext context;
    ProcessSet classifier_set;
    Stepper stepper;
    StateKeeper keeper{context, stepper};

private:
    Task<> lay_out(const ModelFacts& facts);

    int lanes_;  // of the program's set
};

}  // namespace tutti::train::detail

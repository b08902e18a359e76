#include <tutti/detail/adapter.hpp>

#include "train/trainer/trainer_impl.hpp"

namespace tutti::train::detail {

TrainerAccess::TrainerAccess(Trainer& trainer, Adapter& adapter) noexcept : impl_(*trainer.impl_) {
    impl_.set_adapter(adapter);
}

Parameter TrainerAccess::add_parameter(std::string_view name, Buffer value) const {
    return Parameter(impl_.registry().add_adapted(name, value));
}

void TrainerAccess::add_module_state(std::string_view name, Buffer state) const {
    impl_.registry().add_module_state(name, state);
}

void TrainerAccess::add_optimizer_state(std::string_view name, Buffer state) const {
    impl_.registry().add_trainer_state(name, state);
}

bool TrainerAccess::reduces_in_backward() const { return impl_.reduces_in_backward(); }
void TrainerAccess::ready(Parameter parameter) const { impl_.ready(*parameter.entry_); }
void TrainerAccess::reduce() const { impl_.reduce_in_backward(); }

void TrainerAccess::set_holds_gradient(Parameter parameter, bool holds) noexcept {
    parameter.entry_->holds_gradient = holds;
}

std::shared_ptr<void> TrainerAccess::gradient_memory(Parameter parameter) noexcept { return parameter.entry_->memory; }

}  // namespace tutti::train::detail

#include <tutti/train/trainer.hpp>

#include "train/trainer/trainer_impl.hpp"

namespace tutti::train {

using detail::quote;
using detail::throw_invalid;

const std::string& Parameter::name() const noexcept { return entry_->name; }

Buffer Parameter::value() const noexcept { return entry_->value; }

Buffer Parameter::gradient() const {
    if (entry_->sparse) throw_invalid("parameter {} is sparse: use sparse_gradient()", quote(name()));
    if (!entry_->is_started)
        throw_invalid("parameter {} has no gradient before start() has been awaited", quote(name()));
    return *entry_->gradient;
}

void* Parameter::host_gradient(ElementType type) const {
    const Buffer buffer = gradient();
    if (buffer.on_device() || buffer.type() != type) {
        throw_invalid("the gradient of {} is {} on the {}, not {} on the host", quote(name()), name_of(buffer.type()),
                      buffer.on_device() ? "device" : "host", name_of(type));
    }
    return buffer.data();
}

bool Parameter::is_reported() const noexcept { return entry_->is_reported; }

bool Parameter::holds_gradient() const noexcept { return entry_->holds_gradient; }

SparseGradient Parameter::sparse_gradient() const {
    if (!entry_->sparse) throw_invalid("parameter {} is not sparse: use gradient()", quote(name()));
    return {entry_->sparse->indices, entry_->sparse->values()};
}

Trainer::Trainer(const ProcessSet& set, const Strategy& strategy, Update update) try
    : impl_(std::make_unique<detail::TrainerImpl>(set, strategy, std::move(update))) {
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

Parameter Trainer::add(std::string_view name, Buffer value, const ParameterOptions& options) try {
    return Parameter(impl_->registry().add(name, value, options));
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

ProcessSet Trainer::classifier_set() const { return impl_->classifier_set; }

Parameter Trainer::add(std::string_view name, Classifier& classifier) try {
    return Parameter(impl_->registry().add(name, classifier));
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

void Trainer::add_state(Parameter parameter, std::string_view name, Buffer state) try {
    impl_->context.registry.check_owns(*parameter.entry_);
    impl_->registry().add_state(*parameter.entry_, name, state);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

void Trainer::add_state(std::string_view name, Buffer state) try {
    impl_->registry().add_state(name, state, false);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

void Trainer::add_own_state(std::string_view name, Buffer state) try {
    impl_->registry().add_state(name, state, true);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<> Trainer::start() { return impl_->start(); }

void Trainer::ready(Parameter parameter) try {
    impl_->stepper.ready(*parameter.entry_);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

void Trainer::ready(Parameter parameter, std::span<const std::int64_t> indices, ConstBuffer rows) try {
    impl_->stepper.ready(*parameter.entry_, indices, rows);
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

Task<> Trainer::step(StepReport report) { return impl_->stepper.step(report); }
Task<> Trainer::join() { return impl_->join(); }
std::int64_t Trainer::steps() const noexcept { return impl_->context.steps; }
std::int64_t Trainer::skipped_steps() const noexcept { return impl_->stepper.gradient_check().skipped_steps(); }
std::int64_t Trainer::batches() const noexcept { return steps() + (impl_->context.local_sgd ? 0 : skipped_steps()); }
double Trainer::gradient_norm() const noexcept { return impl_->stepper.gradient_check().norm(); }
Task<> Trainer::save(std::filesystem::path folder, SaveOptions options) {
    return impl_->keeper.save(std::move(folder), options);
}
Task<bool> Trainer::load(std::filesystem::path folder) { return impl_->keeper.load(std::move(folder)); }

namespace detail {

TrainerAccess::TrainerAccess(Trainer& trainer, Adapter& adapter) noexcept : impl_(*trainer.impl_) {
    impl_.context.adapter = &adapter;
}

Parameter TrainerAccess::add_parameter(std::string_view name, Buffer value) const {
    return Parameter(impl_.registry().add_adapted(name, value));
}

void TrainerAccess::add_module_state(std::string_view name, Buffer state) const {
    impl_.registry().add_state(name, state, false);
}

void TrainerAccess::add_optimizer_state(std::string_view name, Buffer state) const {
    impl_.registry().add_trainer_state(name, state);
}

bool TrainerAccess::reduces_in_backward() const { return impl_.stepper.reduces_in_backward(); }
void TrainerAccess::ready(Parameter parameter) const { impl_.stepper.ready(*parameter.entry_); }
void TrainerAccess::reduce() const { impl_.stepper.reduce_in_backward(); }

void TrainerAccess::set_holds_gradient(Parameter parameter, bool holds) noexcept {
    parameter.entry_->holds_gradient = holds;
}

std::shared_ptr<void> TrainerAccess::gradient_memory(Parameter parameter) noexcept { return parameter.entry_->memory; }

}  // namespace detail

}  // namespace tutti::train

#include <tutti/detail/device.hpp>
#include <tutti/train/trainer.hpp>

#include "train/trainer/trainer_impl.hpp"

namespace tutti::train {

using detail::quote;
using detail::throw_invalid;

const std::string& Parameter::name() const noexcept { return entry_->name; }

Buffer Parameter::value() const noexcept { return entry_->value; }

Buffer Parameter::gradient() const try {
    if (entry_->sparse) throw_invalid("parameter {} is sparse: use sparse_gradient()", quote(name()));
    if (!entry_->is_started)
        throw_invalid("parameter {} has no gradient before start() has been awaited", quote(name()));
    if (!entry_->copies_gradient()) return *entry_->gradient;
    if (entry_->is_updating || entry_->is_reported) {
        throw_invalid(
            "parameter {} is sharded or has master weights, so gradient() is only for writing before "
            "ready(); the update reads share().gradient",
            quote(name()));
    }
    if (entry_->given_pass_gradient) return *entry_->given_pass_gradient;
    if (!entry_->pass_gradient) {
        entry_->pass_gradient = entry_->pool->lend(value(), value().type(), value().count());
        tutti::detail::device_memory::clear(entry_->pass_gradient->buffer);
    }
    return {entry_->pass_gradient->buffer, value().shape()};
} catch (const std::bad_alloc&) {
    tutti::detail::throw_out_of_memory();
}

ParameterShare<> Parameter::share() const noexcept {
    entry_->has_shown_share = true;
    const bool has_gradient = entry_->is_started && !entry_->sparse;
    return {entry_->offset, entry_->weights, has_gradient ? entry_->combined_gradient() : entry_->weights.slice(0, 0)};
}

void Parameter::check_on_host(const Buffer& buffer, ElementType type, std::string_view role) const {
    if (!buffer.on_device() && buffer.type() == type) return;
    throw_invalid("the {} of {} is {} on the {}, not {} on the host", role, quote(name()), name_of(buffer.type()),
                  buffer.on_device() ? "device" : "host", name_of(type));
}

bool Parameter::is_reported() const noexcept { return entry_->is_reported; }

bool Parameter::holds_gradient() const noexcept {
    return entry_->holds_gradient && (entry_->is_updating || !entry_->copies_gradient());
}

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
double Trainer::loss_scale() const noexcept { return impl_->stepper.gradient_check().loss_scale().show(); }
Task<> Trainer::save(std::filesystem::path folder, SaveOptions options) {
    return impl_->keeper.save(std::move(folder), options);
}
Task<> Trainer::finish_saving() { return impl_->keeper.finish_saving(); }
Task<bool> Trainer::load(std::filesystem::path folder) { return impl_->keeper.load(std::move(folder)); }

namespace detail {

TrainerAccess::TrainerAccess(Trainer& trainer, Adapter& adapter) noexcept : impl_(*trainer.impl_) {
    impl_.context.adapter = &adapter;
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

void TrainerAccess::add_optimizer_state(Parameter parameter, std::string_view name, Buffer state) const {
    impl_.registry().add_trainer_state(*parameter.entry_, name, state);
}

bool TrainerAccess::copies_gradients() const noexcept { return detail::copies_gradients(impl_.context.strategy); }
void TrainerAccess::ready(Parameter parameter, Buffer gradient) const {
    impl_.stepper.ready(*parameter.entry_, gradient);
}
bool TrainerAccess::is_sharded(Parameter parameter) noexcept { return parameter.entry_->division.has_value(); }
bool TrainerAccess::reduces_in_backward() const { return impl_.stepper.reduces_in_backward(); }
void TrainerAccess::ready(Parameter parameter) const { impl_.stepper.ready(*parameter.entry_); }
void TrainerAccess::reduce() const { impl_.stepper.reduce_in_backward(); }

void TrainerAccess::set_holds_gradient(Parameter parameter, bool holds) noexcept {
    parameter.entry_->holds_gradient = holds;
}

std::shared_ptr<void> TrainerAccess::gradient_memory(Parameter parameter) noexcept { return parameter.entry_->memory; }

}  // namespace detail

}  // namespace tutti::train

#include <tutti/train/trainer.hpp>

#include "train/trainer/refusal.hpp"
#include "train/trainer/trainer_impl.hpp"

namespace tutti::train {

using detail::quote;
using detail::refuse_use;

const std::string& Parameter::name() const noexcept { return entry_->name; }

Buffer Parameter::value() const noexcept { return entry_->value; }

Buffer Parameter::gradient() const {
    if (entry_->sparse) refuse_use("parameter {} is sparse: use sparse_gradient()", quote(name()));
    if (!entry_->is_started) refuse_use("parameter {} has no gradient before start() has been awaited", quote(name()));
    return *entry_->gradient;
}

void* Parameter::host_gradient(ElementType type) const {
    const Buffer buffer = gradient();
    if (buffer.on_device() || buffer.type() != type) {
        refuse_use("the gradient of {} is {} on the {}, not {} on the host", quote(name()), name_of(buffer.type()),
                   buffer.on_device() ? "device" : "host", name_of(type));
    }
    return buffer.data();
}

bool Parameter::is_reported() const noexcept { return entry_->is_reported; }

bool Parameter::holds_gradient() const noexcept { return entry_->holds_gradient; }

SparseGradient Parameter::sparse_gradient() const {
    if (!entry_->sparse) refuse_use("parameter {} is not sparse: use gradient()", quote(name()));
    return {entry_->sparse->indices, entry_->sparse->values()};
}

Trainer::Trainer(const ProcessSet& set, const Strategy& strategy, Update update)
    : impl_(std::make_unique<detail::TrainerImpl>(set, strategy, std::move(update))) {}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

Parameter Trainer::add(std::string_view name, Buffer value, const ParameterOptions& options) {
    return Parameter(impl_->registry().add(name, value, options));
}

ProcessSet Trainer::classifier_set() const { return impl_->classifier_set(); }

Parameter Trainer::add(std::string_view name, Classifier& classifier) {
    return Parameter(impl_->registry().add(name, classifier));
}

void Trainer::add_state(Parameter parameter, std::string_view name, Buffer state) {
    if (parameter.entry_->owner != impl_.get())
        refuse_use("parameter {} belongs to another trainer", quote(parameter.name()));
    impl_->registry().add_state(*parameter.entry_, name, state);
}

void Trainer::add_state(std::string_view name, Buffer state) { impl_->registry().add_state(name, state, false); }

void Trainer::add_own_state(std::string_view name, Buffer state) { impl_->registry().add_state(name, state, true); }

Task<> Trainer::start() { return impl_->start(); }

void Trainer::ready(Parameter parameter) { impl_->ready(*parameter.entry_); }

void Trainer::ready(Parameter parameter, std::span<const std::int64_t> indices, ConstBuffer rows) {
    impl_->ready(*parameter.entry_, indices, rows);
}

Task<> Trainer::step(StepReport report) { return impl_->step(report); }
Task<> Trainer::join() { return impl_->join(); }
std::int64_t Trainer::steps() const noexcept { return impl_->steps(); }
std::int64_t Trainer::skipped_steps() const noexcept { return impl_->skipped_steps(); }
std::int64_t Trainer::batches() const noexcept { return impl_->batches(); }
double Trainer::gradient_norm() const noexcept { return impl_->gradient_norm(); }
Task<> Trainer::save(std::filesystem::path folder, SaveOptions options) {
    return impl_->save(std::move(folder), options);
}
Task<bool> Trainer::load(std::filesystem::path folder) { return impl_->load(std::move(folder)); }

}  // namespace tutti::train

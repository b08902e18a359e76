#pragma once

#include <tutti/train/classifier.hpp>

#include <functional>

namespace tutti::train::detail {

/// A trainer's hold on a classifier, which lasts wherever the user moves that.
class SharedClassifier {
public:
    /// Awaited at the start of each call of the user's.
    using Hook = std::function<Task<>(bool is_backward, bool adds)>;

    explicit SharedClassifier(Classifier& classifier) noexcept : classifier_(classifier.state_) {}
    SharedClassifier(const SharedClassifier&) = delete;
    ~SharedClassifier() { set_hook({}); }

    const Classifier* operator->() const noexcept { return &classifier_; }

    void set_hook(Hook hook) noexcept;

    /// Takes part in the other members' call with no rows, and without the hook.
    Task<> shadow_forward();
    Task<> shadow_backward(Buffer gradient, bool adds);

private:
    Classifier classifier_;
};

}  // namespace tutti::train::detail

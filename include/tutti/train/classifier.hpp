#pragma once

#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>

namespace tutti::train {

namespace detail {
class SharedClassifier;
}

enum class Loss {
    softmax,  ///< The cross-entropy of the logits `weights · features + bias`.
    arcface,  ///< That of `scale · cos(angle)`, where the label's angle is widened by `margin`.
};

/// A matrix without gaps, in host memory.
struct MatrixView {
    const float* data = nullptr;
    std::size_t rows = 0;
    std::size_t columns = 0;
    bool column_major = false;
};

/// Adds `left` times `right` to the row-major matrix at `sum`. No extent is zero. It may be called on any thread.
using MatrixProduct = void (*)(MatrixView left, MatrixView right, float* sum) noexcept;

/// Members must agree on all but `product`.
struct ClassifierOptions {
    std::size_t features = 0;
    std::size_t classes = 0;
    Loss loss = Loss::softmax;
    bool bias = true;     ///< For softmax only.
    double margin = 0.5;  ///< For ArcFace only: radians, from 0 to π/2.
    double scale = 64;    ///< For ArcFace only: positive.
    std::uint64_t seed = 0;
    MatrixProduct product = nullptr;  ///< Takes the place of tutti's own.
};

struct Score {
    double loss = 0;           ///< The sum over this member's rows.
    std::size_t correct = 0;   ///< How many of them were predicted as labelled.
    std::size_t rows = 0;      ///< This member's.
    std::size_t all_rows = 0;  ///< All members'.
};

struct BackwardOptions {
    std::optional<double> weight{};  ///< Of each of this member's rows. By default, one over their number.
    bool adds = false;               ///< Whether the parameters' gradient is added to what its buffer holds.
};

// GCC 12 destroys a temporary aggregate twice when it is inside an awaited expression.
static_assert(std::is_trivially_copyable_v<ClassifierOptions> && std::is_trivially_copyable_v<BackwardOptions>);

/// A model's last layer and its loss, with the classes divided among the members of a set. On a set of one it is the
/// plain layer, and does not communicate. All buffers are in host memory, and row-major.
///
/// **Calls.** `forward` and `backward` are collectives of several steps: from the start of one to its end, call no
/// other collective on the set and leave the classifier and the buffers alone.
///
/// **Errors.** A label out of range, a buffer of the wrong size or a refused `backward` on any member is
/// `Errc::invalid_argument` on all, and options that differ are `Errc::mismatch`. Neither writes to a buffer or fails
/// the set.
class TUTTI_API Classifier {
public:
    /// Does not communicate. Throws `Errc::invalid_argument` on a non-member, or if an option is out of range.
    Classifier(ProcessSet set, const ClassifierOptions& options);
    Classifier(Classifier&& other) noexcept;
    Classifier& operator=(Classifier&& other) noexcept;
    ~Classifier();

    const ProcessSet& set() const noexcept;
    const ClassifierOptions& options() const noexcept;

    /// This member's `share_of` the classes. It may be empty.
    Share classes() const noexcept;

    /// The number of features, plus one if there is a bias.
    std::size_t row_length() const noexcept;

    /// A row for each of this member's classes: its weights, then its bias. They stay at this address. A row's initial
    /// values depend on the options and its class, and not on the number of members.
    std::span<float> parameters() noexcept;
    std::span<const float> parameters() const noexcept;

    /// Scores this member's batch, which has a row of `features` for each label. Batches may differ in size, and any or
    /// all may be empty. The classifier copies what `backward` needs.
    Task<Score> forward(std::span<const float> features, std::span<const std::int64_t> labels);

    /// The likeliest class for each of this member's rows in the last `forward`, without ArcFace's margin: the lowest
    /// of equals, or -1 if the row's loss is NaN. Empty if that call failed.
    std::span<const std::int64_t> predictions() const noexcept;

    /// Differentiates the sum, over all members, of the member's `weight` times its `Score::loss` in the last
    /// `forward`. It is refused if that call failed, or if the parameters have changed since.
    ///
    /// `feature_gradient` has the size of this member's features, and `parameter_gradient` that of `parameters()`. The
    /// latter covers all members' rows, so it needs no further reduction over the set.
    Task<> backward(std::span<float> feature_gradient, std::span<float> parameter_gradient,
                    BackwardOptions options = {});

private:
    friend detail::SharedClassifier;
    struct State;

    explicit Classifier(std::shared_ptr<State> state) noexcept;

    std::shared_ptr<State> state_;
};

}  // namespace tutti::train

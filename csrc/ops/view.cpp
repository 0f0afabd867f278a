#include "ops/view.h"

#include <optional>

#include "core/error.h"
#include "ops/copy.h"

namespace qg {
namespace {

template <class Gradient>
Tensor recorded_view(const char* op, const Tensor& x, const Window& window, Gradient gradient) {
  Tensor out = through(window, x);
  if (tracks(x)) record(op, out, {x}, gradient);
  mark_as_view(out, x);
  return out;
}

// `undo(grad)` gives the gradient of `x`.
template <class Undo>
Tensor make_view(const char* op, const Tensor& x, const Window& window, Undo undo) {
  return recorded_view(op, x, window,
                       [undo](const Backward& pass) { pass.results[0] = undo(pass.grad); });
}

Shape resolved(const char* op, const Tensor& x, Shape shape) {
  const Shape asked = shape;
  const int unknown = static_cast<int>(std::ranges::find(shape, -1) - shape.begin());
  if (unknown < shape.size()) {
    shape[unknown] = 1;
    const int64_t known = checked_numel(op, shape);
    if (known == 0) fail(op, "the size -1 in shape ", asked, " is ambiguous for an empty tensor");
    shape[unknown] = x.numel() / known;
  }
  if (checked_numel(op, shape) != x.numel())
    fail(op, "shape ", asked, " is invalid for a tensor of shape ", x.shape(), " with ", x.numel(),
         " elements");
  return shape;
}

// Each new dimension has to lie within one run of old dimensions that is evenly strided.
std::optional<Shape> strides_as(const Tensor& x, const Shape& shape) {
  Shape strides = contiguous_strides(shape);
  if (x.is_contiguous()) return strides;
  int old_dim = x.ndim() - 1;
  int64_t remaining = 1, stride = 1;  // of the current run
  for (int d = shape.size() - 1; d >= 0; --d) {
    for (; remaining % shape[d] != 0; --old_dim) {
      if (x.size(old_dim) == 1) continue;
      if (remaining == 1) stride = x.stride(old_dim);
      if (x.stride(old_dim) != stride * remaining) return std::nullopt;
      remaining *= x.size(old_dim);
    }
    strides[d] = stride;
    stride *= shape[d];
    remaining /= shape[d];
  }
  return strides;
}

Tensor reshaped(const char* op, const Tensor& x, const Shape& shape, const Shape& strides) {
  return make_view(op, x, {shape, strides, x->offset}, [before = x.shape()](const Tensor& grad) {
    if (const std::optional<Shape> strides = strides_as(grad, before))
      return grad.alias(before, *strides, grad->offset);
    return copy_of(grad).alias(before, contiguous_strides(before), 0);
  });
}

Window permuted(const Tensor& x, const Shape& order) {
  Window window = window_of(x);
  for (int d = 0; d < order.size(); ++d) {
    window.shape[d] = x.size(static_cast<int>(order[d]));
    window.strides[d] = x.stride(static_cast<int>(order[d]));
  }
  return window;
}

}  // namespace

Tensor view(const Tensor& x, const Shape& asked) {
  const Shape shape = resolved("view", x, asked);
  const std::optional<Shape> strides = strides_as(x, shape);
  if (!strides)
    fail("view", "shape ", shape, " is not compatible with the tensor's shape ", x.shape(),
         " and strides ", x.strides(), "; use reshape");
  return reshaped("view", x, shape, *strides);
}

Tensor reshape(const Tensor& x, const Shape& asked) {
  const Shape shape = resolved("reshape", x, asked);
  if (const std::optional<Shape> strides = strides_as(x, shape))
    return reshaped("view", x, shape, *strides);
  return view(clone(x), shape);
}

Tensor flatten(const Tensor& x, int64_t first_argument, int64_t last_argument) {
  const int first = wrap_dim("flatten", first_argument, x.ndim());
  const int last = wrap_dim("flatten", last_argument, x.ndim());
  if (first > last) fail("flatten", "start_dim ", first, " comes after end_dim ", last);
  if (x.ndim() == 0) return view(x, {1});
  if (first == last) return x;
  Shape shape = x.shape().slice(0, first);
  shape.push_back(x.shape().slice(first, last + 1).product());
  shape.append(x.shape().slice(last + 1, x.ndim()));
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, DimSet dims) {
  for (int d = 0; d < x.ndim(); ++d)
    if (x.size(d) != 1) dims &= ~(1u << d);
  return reshaped("squeeze", x, reduced_shape(x.shape(), dims, false),
                  reduced_shape(x.strides(), dims, false));
}

Tensor unsqueeze(const Tensor& x, int64_t dim_argument) {
  check_dim_count("unsqueeze", x.ndim() + 1);
  const int dim = wrap_dim("unsqueeze", dim_argument, x.ndim() + 1);
  Shape shape = x.shape(), strides = x.strides();
  shape.insert(dim, 1);
  strides.insert(dim, dim < x.ndim() ? x.size(dim) * x.stride(dim) : 1);
  return reshaped("unsqueeze", x, shape, strides);
}

Tensor permute(const Tensor& x, const Shape& asked) {
  if (asked.size() != x.ndim())
    fail("permute", "the order ", asked, " does not list every dimension of shape ", x.shape());
  Shape order = asked, inverse = Shape::filled(x.ndim(), -1);
  for (int d = 0; d < x.ndim(); ++d) {
    const int from = wrap_dim("permute", asked[d], x.ndim());
    if (inverse[from] >= 0) fail("permute", "dimension ", from, " is repeated in ", asked);
    order[d] = from;
    inverse[from] = d;
  }
  return make_view("permute", x, permuted(x, order), [inverse](const Tensor& grad) {
    return through(permuted(grad, inverse), grad);
  });
}

Tensor transpose(const Tensor& x, int64_t first, int64_t second) {
  Shape order;
  for (int d = 0; d < x.ndim(); ++d) order.push_back(d);
  std::swap(order[wrap_dim("transpose", first, x.ndim())],
            order[wrap_dim("transpose", second, x.ndim())]);
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Shape& asked) {
  const int extra = asked.size() - x.ndim();
  const auto refuse = [&] {
    fail("expand", "shape ", x.shape(), " cannot be expanded to ", asked);
  };
  if (extra < 0) refuse();
  Window window = {asked, Shape::filled(asked.size(), 0), x->offset};
  for (int d = 0; d < x.ndim(); ++d) {
    int64_t& size = window.shape[d + extra];
    if (size == -1) size = x.size(d);
    if (size != x.size(d) && x.size(d) != 1) refuse();
    if (size == x.size(d)) window.strides[d + extra] = x.stride(d);
  }
  checked_numel("expand", window.shape);
  return make_view("expand", x, window, [](const Tensor& grad) { return grad; });
}

Tensor as_strided(const Tensor& x, const Window& window) {
  const int64_t capacity = x->storage->bytes / itemsize(x.dtype());
  const bool is_empty = checked_numel("as_strided", window.shape) == 0;
  bool valid = window.shape.size() == window.strides.size() && window.offset >= 0;
  __int128_t last = window.offset;
  for (int d = 0; valid && d < window.shape.size(); ++d) {
    valid = window.strides[d] >= 0;
    last += static_cast<__int128_t>(window.shape[d] - 1) * window.strides[d];
  }
  if (!valid || (!is_empty && last >= capacity))
    fail("as_strided", "shape ", window.shape, ", strides ", window.strides, " and offset ",
         window.offset, " do not describe part of a storage of ", capacity, " elements");
  return make_view("as_strided", x, window, [window, source = window_of(x)](const Tensor& grad) {
    return window_gradient(grad, window, source);
  });
}

Selection::Selection(const char* op, const Tensor& source)
    : op_(op), source_(source), packed_strides_(contiguous_strides(source.shape())) {
  window_.offset = source->offset;
}

void Selection::take(int64_t start, int64_t length, int64_t step) {
  const auto extend = [&](Window& window, int64_t stride) {
    window.offset += start * stride;
    if (length < 0) return;
    window.shape.push_back(length);
    window.strides.push_back(stride * step);
  };
  extend(window_, source_.stride(dim_));
  extend(packed_window_, packed_strides_[dim_]);
  ++dim_;
}

void Selection::keep(int dims) {
  for (; dims > 0; --dims) take(0, source_.size(dim_), 1);
}

void Selection::pick(int64_t index) {
  const int64_t size = source_.size(dim_);
  if (index < -size || index >= size)
    fail<IndexError>(op_, "index ", index, " is out of range for dimension ", dim_, " of size ",
                     size);
  take(index < 0 ? index + size : index, -1, 1);
}

void Selection::slice(int64_t start, int64_t stop, int64_t step) {
  if (step < 1) fail<ValueError>(op_, "a slice's step must be positive, got ", step);
  const int64_t size = source_.size(dim_);
  const auto bound = [size](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size);
  };
  const int64_t length =
      bound(stop) > bound(start) ? (bound(stop) - bound(start) - 1) / step + 1 : 0;
  take(bound(start), length, length > 1 ? step : 1);
}

void Selection::add_axis() {
  for (Window* window : {&window_, &packed_window_}) {
    window->shape.push_back(1);
    window->strides.push_back(dim_ < source_.ndim() ? source_.size(dim_) * source_.stride(dim_)
                                                    : 1);
  }
}

Tensor Selection::finish() {
  keep(source_.ndim() - dim_);
  const char* const op = result_dim() < source_.ndim() ? "select" : "slice";
  return recorded_view(op, source_, window_,
                       [region = Region{source_.shape(), packed_window_}](const Backward& pass) {
                         pass.region = &region;
                       });
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  if (x.ndim() == 0) fail<IndexError>("select", "a 0-d tensor has no dimension to select from");
  Selection selection("select", x);
  selection.keep(wrap_dim("select", dim, x.ndim()));
  selection.pick(index);
  return selection.finish();
}

Tensor narrow(const Tensor& x, int64_t dim_argument, int64_t start, int64_t length) {
  if (x.ndim() == 0) fail("narrow", "a 0-d tensor has no dimension to narrow");
  const int dim = wrap_dim("narrow", dim_argument, x.ndim());
  const int64_t first = start < 0 ? start + x.size(dim) : start;
  if (first < 0 || length < 0 || length > x.size(dim) - first)
    fail("narrow", "start ", start, " and length ", length, " exceed dimension ", dim, " of size ",
         x.size(dim));
  Selection selection("narrow", x);
  selection.keep(dim);
  selection.slice(first, first + length, 1);
  return selection.finish();
}

}  // namespace qg

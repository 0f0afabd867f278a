#include "autograd/views.h"

#include "core/error.h"
#include "kernels/map.h"

namespace qg {
namespace {

uint64_t history_of(const Tensor& base) { return base->grad_fn ? base->grad_fn->sequence : 0; }

// Assigning to the base's `.data` parts it from its views.
bool still_has_base(const Tensor& view) {
  if (view->base && view->base->storage != view->storage) view->base = {};
  return static_cast<bool>(view->base);
}

// Zeros laid out like the memory of `source`, and seen through that window.
Tensor mirror_of(const Window& source, const Tensor& like) {
  Tensor mirror = zeros_shaped({span(source.shape, source.strides)}, like)
                      .alias(source.shape, source.strides, 0);
  if (overlaps_itself(mirror))
    fail("backward", "cannot differentiate a strided view of a tensor whose elements overlap");
  return mirror;
}

Tensor view_of_mirror(const Tensor& mirror, const Window& view, const Window& source) {
  const int64_t offset = view.offset - source.offset, length = span(view.shape, view.strides);
  if (length > 0 && (offset < 0 || offset + length > span(source.shape, source.strides)))
    fail("backward", "cannot differentiate a strided view that reaches outside its source");
  return mirror.alias(view.shape, view.strides, length > 0 ? offset : 0);
}

// Elements of `target` that share an address are added one slice at a time.
void add_overlapping(const Tensor& target, const Tensor& values) {
  if (!overlaps_itself(target))
    return map_into(target, {id_of<formula::Add>, target.dtype()}, target, values);
  int dim = -1;
  for (int d = 0; d < target.ndim(); ++d)
    if (target.size(d) > 1 && (dim < 0 || target.stride(d) < target.stride(dim))) dim = d;
  Shape shape = target.shape();
  shape[dim] = 1;
  const auto slice = [&](const Tensor& t, int64_t i) {
    return t.alias(shape, t.strides(), t->offset + i * t.stride(dim));
  };
  for (int64_t i = 0; i < target.size(dim); ++i)
    add_overlapping(slice(target, i), slice(values, i));
}

}  // namespace

void mark_as_view(const Tensor& view, const Tensor& source) {
  view->base = still_has_base(source) ? source->base : source;
  view->base_history = history_of(view->base);
  view->is_untracked_view = source->is_untracked_view || !is_grad_enabled();
}

Tensor window_gradient(const Tensor& grad, const Window& view, const Window& source) {
  Tensor mirror = mirror_of(source, grad);
  add_overlapping(view_of_mirror(mirror, view, source), grad);
  return mirror;
}

void refresh_view_history(const Tensor& view) {
  if (!still_has_base(view) || view->is_untracked_view) return;
  const Tensor& base = view->base;
  if (!base->grad_fn || history_of(base) == view->base_history) return;
  view->base_history = history_of(base);
  Ref<Node> node =
      make_node("as_strided", view, {&base, 1},
                [window = window_of(view), source = window_of(base)](const Backward& pass) {
                  pass.results[0] = window_gradient(pass.grad, window, source);
                });
  if (view->grad_fn) std::swap(node->retains_grad_for, view->grad_fn->retains_grad_for);
  view->grad_fn = std::move(node);
  view->requires_grad = true;
}

// The base becomes its old value outside the window, and the view's new value inside it.
void record_write_through_view(const Tensor& view) {
  if (!still_has_base(view)) return;
  const Tensor base = view->base;
  view->base_history = history_of(base);  // the history just set is current
  record("copy_slices", base, {base, view},
         [window = window_of(view), source = window_of(base)](const Backward& pass) {
           const Tensor outside = mirror_of(source, pass.grad);
           copy_into(outside, pass.grad);
           const Tensor inside = view_of_mirror(outside, window, source);
           pass.results[1] = copy_of(inside);
           copy_into(inside, 0);
           pass.results[0] = outside;
         });
}

bool begin_inplace(const char* op, const Tensor& target, const Tensor& source) {
  const Tensor& owner = still_has_base(target) ? target->base : target;
  const bool recorded = is_floating(target.dtype()) && tracks(owner, target, source);
  if (recorded && owner->requires_grad && !owner->grad_fn)
    fail(op, owner.is(target) ? "a" : "a view of a",
         " leaf tensor that requires grad cannot be changed in place; do it under no_grad()");
  if (recorded && target->is_untracked_view)
    fail(op, "a view made under no_grad() cannot be changed in place while gradients are enabled");
  begin_write(op, target);
  return recorded;
}

}  // namespace qg

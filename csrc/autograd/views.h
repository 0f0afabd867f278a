// Keeps the histories of a view and of its base consistent when either is written in place.
#pragma once

#include "autograd/graph.h"

namespace qg {

// Call after `view` has been given its own history, if it needs one.
void mark_as_view(const Tensor& view, const Tensor& source);

// The gradient of `source`, given that of `view`, another window onto the same storage.
Tensor window_gradient(const Tensor& grad, const Window& view, const Window& source);

void refresh_view_history(const Tensor& view);
void record_write_through_view(const Tensor& view);

// Refuses an in-place write that the tape cannot follow, and otherwise counts it.
// Returns whether the write has to be recorded.
bool begin_inplace(const char* op, const Tensor& target, const Tensor& source = {});

}  // namespace qg

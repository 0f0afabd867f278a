#include "ops/index.h"

#include <utility>

#include "core/error.h"
#include "kernels/launch.h"
#include "ops/checks.h"
#include "ops/copy.h"
#include "ops/create.h"
#include "ops/elementwise.h"
#include "ops/view.h"

namespace qg {
namespace {

bool is_mask(const Tensor& index) { return index.dtype() <= DType::UInt8; }

Tensor as_positions(const char* op, const Tensor& index) {
  if (category(index.dtype()) != 1)
    fail<IndexError>(op, "indices must be integers, got ", index.dtype(),
                     "; convert them with .long()");
  return packed(index, DType::Int64);
}

Layout layout_of(const Tensor& x, DimSet dims) {
  Layout layout = {.ndim = 0, .count = 1, .sizes = {1}, .strides = {1}};
  for (int d = 0; d < x.ndim(); ++d) {
    if (!contains(dims, d) || x.size(d) == 1) continue;
    const bool merges =
        layout.ndim > 0 && layout.strides[layout.ndim - 1] == x.stride(d) * x.size(d);
    const int at = merges ? layout.ndim - 1 : layout.ndim++;
    layout.sizes[at] = (merges ? layout.sizes[at] : 1) * x.size(d);
    layout.strides[at] = x.stride(d);
    layout.count *= x.size(d);
  }
  layout.ndim = std::max(layout.ndim, 1);
  return layout;
}

// Valid int64 indices of one shape, contiguous, for the dimensions in `dims` in order.
struct Picks {
  DimSet dims = 0;
  std::vector<Tensor> indices;

  // The picked positions replace the indexed dimensions if those are neighbours, and else go first.
  DimSet outer_dims() const {
    const DimSet lowest = dims & -dims;
    return (dims + lowest) & dims ? 0 : lowest - 1;
  }
  DimSet inner_dims() const { return ~dims & ~outer_dims(); }

  Shape result_shape(const Tensor& x) const {
    Shape shape = reduced_shape(x.shape(), ~outer_dims(), false);
    shape.append(indices[0].shape());
    shape.append(reduced_shape(x.shape(), ~inner_dims(), false));
    return shape;
  }

  void transfer(Transfer transfer, const Tensor& indexed, const Tensor& packed) const {
    if (packed.numel() == 0) return;
    IndexArgs args = {transfer,
                      indexed.dtype(),
                      indexed.data(),
                      packed.data(),
                      layout_of(indexed, outer_dims()),
                      layout_of(indexed, inner_dims()),
                      indices[0].numel(),
                      0,
                      {}};
    for (int d = 0; d < indexed.ndim(); ++d) {
      if (!contains(dims, d)) continue;
      args.indices[args.index_count] = {indices[args.index_count].data<int64_t>(), indexed.size(d),
                                        indexed.stride(d)};
      ++args.index_count;
    }
    if (transfer != Transfer::Take && indexed->storage->holds_weights)
      args.on_fault = OnFault::Skip;
    launch(indexed.device(), args);
  }

  Tensor taken_from(const Tensor& x) const {
    Tensor out = x.new_empty(result_shape(x));
    transfer(Transfer::Take, x, out);
    return out;
  }

  static Picks saved_in(const Backward& pass, DimSet dims) {
    Picks picks = {dims, {}};
    for (size_t i = 0; i < pass.node.saved.size(); ++i)
      picks.indices.push_back(pass.saved(static_cast<int>(i)));
    return picks;
  }

  void add(int dim, Tensor index) {
    dims |= 1u << dim;
    indices.push_back(std::move(index));
  }

  // Indices may come from the CPU, where they have been checked at once.
  void prepare_for(const char* op, const Tensor& x) {
    for (Tensor& index : indices) {
      if (x.device() == Device::Cpu) require_same_device(op, x, index);
      index = moved(index, x.device());
    }
    if (indices.size() == 1) return;
    Shape shape;
    try {
      for (const Tensor& index : indices) shape = broadcast_shapes("index", shape, index.shape());
    } catch (const RuntimeError& error) {
      throw IndexError(error.what());
    }
    for (Tensor& index : indices)
      if (index.shape() != shape) index = packed(expand(index, shape));
  }
};

Tensor take(const char* op, const Tensor& x, const Picks& picks) {
  Tensor out = picks.taken_from(x);
  if (!tracks(x)) return out;
  record(op, out, {x}, [dims = picks.dims, shape = x.shape()](const Backward& pass) {
    pass.results[0] = zeros_shaped(shape, pass.grad);
    Picks::saved_in(pass, dims).transfer(Transfer::Accumulate, pass.results[0], packed(pass.grad));
  }).save(picks.indices);
  return out;
}

void put(const Tensor& x, Picks picks, const Operand& value) {
  const Tensor values = x.new_empty(picks.result_shape(x));
  assign("index_put", values, value);
  for (Tensor& index : picks.indices)
    if (may_overlap(index, x)) index = copy_of(index);
  const bool recorded = begin_inplace("index_put", x, values);
  picks.transfer(Transfer::Put, x, values);
  if (!recorded) return;
  record("index_put", x, {x, values}, [dims = picks.dims](const Backward& pass) {
    const Picks picks = Picks::saved_in(pass, dims);
    if (pass.wants(1)) pass.results[1] = picks.taken_from(pass.grad);
    if (!pass.wants(0)) return;
    pass.results[0] = copy_of(pass.grad);
    picks.transfer(Transfer::Put, pass.results[0],
                   zeros_shaped(picks.result_shape(pass.grad), pass.grad));
  }).save(picks.indices);
}

int dims_consumed(const Subscript& subscript) {
  if (const Tensor* index = std::get_if<Tensor>(&subscript))
    return is_mask(*index) ? index->ndim() : 1;
  return std::holds_alternative<int64_t>(subscript) || std::holds_alternative<Slice>(subscript);
}

void add_mask(const Tensor& x, const Tensor& mask, Selection& selection, Picks& picks) {
  const int first = selection.source_dim();
  if (mask.shape() != x.shape().slice(first, first + mask.ndim()))
    fail<IndexError>("index", "a mask of shape ", mask.shape(), " does not match shape ", x.shape(),
                     " at dimension ", first);
  int dim = selection.result_dim();
  mask.ndim() ? selection.keep(mask.ndim()) : selection.add_axis();
  for (Tensor& coordinates : nonzero(mask)) picks.add(dim++, std::move(coordinates));
}

// Applies the subscripts that make a view, and collects those that pick elements from it.
Tensor resolve(const Tensor& x, std::span<const Subscript> subscripts, Picks& picks) {
  int spare_dims = x.ndim();
  for (const Subscript& subscript : subscripts) spare_dims -= dims_consumed(subscript);
  if (spare_dims < 0)
    fail<IndexError>("index", "too many indices (", x.ndim() - spare_dims,
                     ") for a tensor of shape ", x.shape(),
                     x.ndim() ? "" : "; use item() to read a 0-d tensor");
  Selection selection("index", x);
  for (const Subscript& subscript : subscripts) {
    if (const int64_t* position = std::get_if<int64_t>(&subscript)) {
      selection.pick(*position);
    } else if (const Slice* slice = std::get_if<Slice>(&subscript)) {
      selection.slice(slice->start, slice->stop, slice->step);
    } else if (std::holds_alternative<NewAxis>(subscript)) {
      selection.add_axis();
    } else if (std::holds_alternative<Ellipsis>(subscript)) {
      selection.keep(std::exchange(spare_dims, 0));
    } else if (const Tensor& index = std::get<Tensor>(subscript); is_mask(index)) {
      add_mask(x, index, selection, picks);
    } else if (index.ndim() == 0) {
      selection.pick(item(as_positions("index", index)).as<int64_t>());
    } else {
      picks.add(selection.result_dim(), as_positions("index", index));
      check_indices("index", picks.indices.back(), x.size(selection.source_dim()));
      selection.keep();
    }
  }
  if (!picks.dims) return selection.finish();
  picks.prepare_for("index", x);
  const bool whole = std::ranges::all_of(subscripts, [](const Subscript& subscript) {
    const Tensor* index = std::get_if<Tensor>(&subscript);
    return index && index->ndim() > 0;
  });
  return whole ? x : selection.finish();
}

// `x[mask]` is common and large enough to be spared a list of coordinates for each dimension.
const Tensor* lone_mask(const Tensor& x, std::span<const Subscript> subscripts) {
  const Tensor* mask = subscripts.size() == 1 ? std::get_if<Tensor>(&subscripts[0]) : nullptr;
  const bool fits = mask && mask->dtype() == DType::Bool && mask->ndim() > 0 &&
                    mask->ndim() <= x.ndim() && mask->shape() == x.shape().slice(0, mask->ndim());
  return fits ? mask : nullptr;
}

void fill_where(const Tensor& x, const Tensor& mask, const Operand& value) {
  if (x.device() == Device::Cpu) require_same_device("index_put", x, mask);
  Shape shape = mask.shape();
  shape.append(Shape::filled(x.ndim() - mask.ndim(), 1));
  const Tensor condition = reshape(moved(mask, x.device()), shape),
               filler = assign("index_put", x.new_empty({}), value);
  if (tracks(x, x->base, filler)) {
    assign("index_put", x, where(condition, filler, x));
    return;
  }
  begin_write("index_put", x);
  map_into(x, {id_of<formula::Where>, x.dtype()}, condition, filler, x);
}

}  // namespace

Tensor get_item(const Tensor& x, std::span<const Subscript> subscripts) {
  if (const Tensor* mask = lone_mask(x, subscripts); mask && mask->ndim() > 1) {
    const Subscript flat = flatten(*mask, 0, -1);
    return get_item(flatten(x, 0, mask->ndim() - 1), {&flat, 1});
  }
  Picks picks;
  const Tensor part = resolve(x, subscripts, picks);
  return picks.dims ? take("index", part, picks) : part;
}

void set_item(const Tensor& x, std::span<const Subscript> subscripts, const Operand& value) {
  if (const Tensor* mask = lone_mask(x, subscripts); mask && value.shape().empty())
    return fill_where(x, *mask, value);
  Picks picks;
  const Tensor part = resolve(x, subscripts, picks);
  if (picks.dims) return put(part, std::move(picks), value);
  assign("index_put", part, value);
}

Tensor index_select(const Tensor& x, int64_t dim_argument, const Tensor& index) {
  const int dim = wrap_dim("index_select", dim_argument, x.ndim());
  if (x.ndim() == 0) return view(index_select(view(x, {1}), 0, index), {});
  if (index.ndim() > 1)
    fail<IndexError>("index_select", "the index must be a vector, got shape ", index.shape());
  Picks picks;
  picks.add(dim, as_positions("index_select", index.ndim() ? index : view(index, {1})));
  check_labels("index_select", "index", picks.indices[0], x.size(dim));
  picks.prepare_for("index_select", x);
  return take("index_select", x, picks);
}

Tensor gather(const Tensor& x, int64_t dim_argument, const Tensor& index) {
  const int dim = wrap_dim("gather", dim_argument, x.ndim());
  if (x.ndim() == 0 && index.ndim() == 0) return index_select(x, 0, index);
  bool fits = index.ndim() == x.ndim();
  for (int d = 0; fits && d < x.ndim(); ++d) fits = d == dim || index.size(d) <= x.size(d);
  if (!fits)
    fail("gather", "an index of shape ", index.shape(), " does not fit shape ", x.shape(),
         " along dimension ", dim);
  Picks picks;
  for (int d = 0; d < x.ndim(); ++d) {
    Shape along = Shape::filled(x.ndim(), 1);
    along[d] = index.size(d);
    picks.add(
        d, d == dim ? as_positions("gather", index) : view(iota(index.size(d), x.device()), along));
  }
  check_labels("gather", "index", picks.indices[dim], x.size(dim));
  picks.prepare_for("gather", x);
  return take("gather", x, picks);
}

std::vector<Tensor> nonzero(const Tensor& x) {
  const Tensor mask = packed(x, DType::Bool);
  const int64_t count = item(reduced(mask, Reduction::Sum, kAllDims, false)).as<int64_t>();
  Tensor flat = filled({count}, 0, DType::Int64, x.device());
  if (count)
    launch(x.device(),
           NonzeroArgs{mask.numel(), count, mask.data<uint8_t>(), flat.data<int64_t>()});
  std::vector<Tensor> coordinates(std::max(x.ndim(), 1), flat);
  for (int d = x.ndim() - 1; d > 0 && count; --d) {
    coordinates[d - 1] = apply<formula::TruncDivide>(coordinates[d], x.size(d));
    coordinates[d] = apply({id_of<formula::Sub>, x.size(d)}, coordinates[d], coordinates[d - 1]);
  }
  return coordinates;
}

}  // namespace qg

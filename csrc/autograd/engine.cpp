// A node is always younger than its inputs, so visiting the youngest pending node first is a
// topological order, with no counting of dependencies and no recursion.
#include "autograd/engine.h"

#include <map>
#include <set>

#include "autograd/graph.h"
#include "core/error.h"
#include "kernels/interpreter_lock.h"
#include "kernels/map.h"
#include "kernels/reduce.h"

namespace qg {
namespace {

const void* identity(const Edge& edge) {
  return edge.node ? static_cast<const void*>(edge.node.get()) : edge.leaf.operator->();
}

bool is_exclusive(const Tensor& tensor) { return tensor.is_contiguous() && !tensor.is_shared(); }

Tensor owned(Tensor tensor) {
  return is_exclusive(tensor) && !tensor->grad_fn && !tensor->requires_grad ? tensor
                                                                            : copy_of(tensor);
}

Tensor fitted(Tensor grad, const Shape& shape, DType dtype) {
  if (grad.shape() != shape) {
    if (shape.size() > grad.ndim() ||
        broadcast_shapes("backward", grad.shape(), shape) != grad.shape())
      fail("backward", "a gradient of shape ", grad.shape(), " does not fit a tensor of shape ",
           shape);
    grad = summed_to(grad, shape);
  }
  return grad.dtype() == dtype ? grad : copy_of(grad, dtype);
}

void add_to(Tensor& total, Tensor grad) {
  if (!total) {
    total = std::move(grad);
    return;
  }
  const Tensor sum = is_exclusive(total) ? total : total.new_empty(total.shape());
  map_into(sum, {id_of<formula::Add>, sum.dtype()}, total, grad);
  total = sum;
}

Tensor seed_of(const Root& root) {
  const Tensor& output = root.output;
  if (!output.requires_grad())
    fail("backward",
         "the tensor does not require grad and has no grad_fn: nothing that it was "
         "computed from requires grad, or it was computed under no_grad()");
  if (!root.grad && output.numel() != 1)
    fail("backward", "a gradient is implied only for scalar outputs, and this one has shape ",
         output.shape(), "; reduce it with sum() or mean(), or pass a gradient");
  if (!root.grad) {
    // A loss from a bad label must not reach the weights by way of a hand-written update.
    Tensor one = output.new_empty(output.shape());
    map_into(
        one,
        {.formula = id_of<formula::Copy>, .compute = one.dtype(), .on_fault = OnFault::WriteZeros},
        1);
    return one;
  }
  if (root.grad.shape() != output.shape())
    fail("backward", "the gradient has shape ", root.grad.shape(), " but the output has shape ",
         output.shape());
  require_same_device("backward", output, root.grad);
  return root.grad.alias();
}

class Pass {
 public:
  struct Pending {
    Edge edge;
    Tensor grad;
  };

  // Limits the pass to what leads to `inputs`, and keeps their gradients.
  void aim_at(std::span<const Root> roots, std::span<const Edge> inputs) {
    aimed_ = true;
    for (const Edge& input : inputs) targets_.insert(identity(input));
    std::map<uint64_t, const Node*> reached;
    std::vector<const Node*> unvisited;
    const auto reach = [&](const Node* node) {
      if (node && reached.emplace(node->sequence, node).second) unvisited.push_back(node);
    };
    for (const Root& root : roots) reach(grad_fn_of(root.output).get());
    while (!unvisited.empty()) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (const Edge& edge : node->inputs) reach(edge.node.get());
    }
    for (const auto& [sequence, node] : reached)
      if (std::ranges::any_of(node->inputs, [&](const Edge& edge) { return wants(edge); }))
        on_the_way_.insert(node);
  }

  void run(std::span<const Root> roots, bool retain_graph) {
    const NoGrad no_grad;
    for (const Root& root : roots) send(edge_to(root.output), seed_of(root));
    while (!pending_.empty()) {
      const auto youngest = std::prev(pending_.end());
      const Pending current = std::move(youngest->second);
      pending_.erase(youngest);
      Node& node = *current.edge.node;
      if (aimed_ && targets_.contains(&node)) finished[&node] = current;
      if (aimed_ && !on_the_way_.contains(&node)) continue;
      if (const Tensor retained =
              node.retains_grad_for && !aimed_ ? node.retains_grad_for->lock() : Tensor())
        finished[retained.operator->()] = {{nullptr, retained}, current.grad};
      visit(node, current.grad);
      if (!retain_graph) node.release_saved();
    }
  }

  RecycledMap<const void*, Pending> finished;

 private:
  bool wants(const Edge& edge) const {
    const void* const key = identity(edge);
    return key && (!aimed_ || targets_.contains(key) || on_the_way_.contains(key));
  }

  void visit(const Node& node, const Tensor& grad) {
    const size_t count = node.inputs.size();
    wanted_.resize(count);
    results_.assign(count, {});
    for (size_t i = 0; i < count; ++i) wanted_[i] = wants(node.inputs[i]);
    const Region* region = nullptr;
    node.backward({node, grad, wanted_, results_, region});
    if (region && wanted_[0]) send_region(node.inputs[0], *region, grad);
    for (size_t i = 0; i < count; ++i)
      if (wanted_[i] && results_[i]) send(node.inputs[i], std::move(results_[i]));
    results_.clear();
  }

  Tensor& total_for(const Edge& edge) {
    Pending& slot = edge.node ? pending_[edge.node->sequence] : finished[identity(edge)];
    if (!slot.grad) slot.edge = edge;
    return slot.grad;
  }

  void send(const Edge& edge, Tensor grad) {
    if (!identity(edge)) return;
    // A leaf may have been moved since the forward pass.
    add_to(total_for(edge), edge.node ? fitted(std::move(grad), edge.node->shape, edge.node->dtype)
                                      : fitted(moved(std::move(grad), edge.leaf.device()),
                                               edge.leaf.shape(), edge.leaf.dtype()));
  }

  // In place, so that taking a tensor apart row by row costs one pass over it and not one a row.
  void send_region(const Edge& edge, const Region& region, const Tensor& grad) {
    Tensor& total = total_for(edge);
    if (!total) send(edge, zeros_shaped(region.whole, grad));
    if (total.shape() != region.whole)
      fail("backward", "a tensor's shape has changed from ", region.whole, " to ", total.shape());
    total = owned(std::move(total));
    const Tensor part = through(region.window, total, total->offset);
    map_into(part, {id_of<formula::Add>, part.dtype()}, part, moved(grad, part.device()));
  }

  RecycledMap<uint64_t, Pending> pending_;
  RecycledVector<char> wanted_;
  RecycledVector<Tensor> results_;
  bool aimed_ = false;
  std::set<const void*> targets_, on_the_way_;
};

void check_accumulation(const Tensor& tensor) {
  const Tensor& existing = tensor->grad;
  if (existing && existing.shape() != tensor.shape())
    fail("backward", "a tensor of shape ", tensor.shape(), " has an old .grad of shape ",
         existing.shape(), "; set it to None");
  require_same_device("backward", tensor, existing);
  if (existing) begin_write("backward", existing);
}

}  // namespace

void accumulate_grad(const Tensor& tensor, Tensor grad) {
  const KeepLocked others_may_share_the_leaf;
  check_accumulation(tensor);
  require_same_device("backward", tensor, grad);
  if (const Tensor total = tensor->grad)
    return map_into(total, {id_of<formula::Add>, total.dtype()}, total, grad);
  tensor->grad = owned(std::move(grad));
}

void backward(std::span<const Root> roots, bool retain_graph) {
  Pass pass;
  pass.run(roots, retain_graph);
  for (const auto& [key, result] : pass.finished) check_accumulation(result.edge.leaf);
  for (auto& [key, result] : pass.finished)
    if (result.edge.leaf.requires_grad()) accumulate_grad(result.edge.leaf, std::move(result.grad));
}

std::vector<Tensor> gradients(std::span<const Root> roots, std::span<const Tensor> inputs,
                              bool retain_graph) {
  std::vector<Edge> edges;
  for (const Tensor& input : inputs) {
    if (!input.requires_grad()) fail("grad", "input ", edges.size(), " does not require grad");
    edges.push_back(edge_to(input));
  }
  Pass pass;
  pass.aim_at(roots, edges);
  pass.run(roots, retain_graph);
  std::vector<Tensor> results;
  for (const Edge& edge : edges) {
    Tensor& grad = pass.finished[identity(edge)].grad;
    if (grad) grad = owned(std::move(grad));
    results.push_back(grad);
  }
  return results;
}

}  // namespace qg
